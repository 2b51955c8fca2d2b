"""The English that ties a sentence to COCO's categories. A multi-word term is written with underscores."""

from ..lexicon_evqa import NEGATIONS, word_set

_SYNONYMS = {
    "person": "man woman boy girl child kid guy lady gentleman baby toddler infant teen teenager adult male female "
    "youth youngster player skier snowboarder surfer skateboarder skater rider biker cyclist bicyclist motorcyclist "
    "batter catcher pitcher umpire referee goalie athlete jockey cowboy chef cook baker worker officer policeman "
    "fireman firefighter soldier doctor student teacher farmer vendor driver passenger pedestrian spectator tourist "
    "customer bride groom mother father mom dad son daughter friend businessman someone somebody snow_boarder "
    "skate_boarder",
    "bicycle": "bike",
    "car": "automobile suv sedan taxi taxi_cab cab van minivan jeep",
    "motorcycle": "bike motorbike motor_bike motor_cycle dirt_bike scooter moped",
    "airplane": "plane aeroplane air_plane jet jet_plane airliner jetliner aircraft biplane",
    "bus": "double_decker",
    "train": "locomotive tram trolley streetcar train_car train_engine subway_car rail_car steam_engine",
    "truck": "pickup lorry van firetruck fire_engine ambulance",
    "boat": "ship sailboat canoe kayak yacht ferry rowboat",
    "traffic light": "stoplight stop_light traffic_signal red_light green_light",
    "fire hydrant": "hydrant",
    "parking meter": "meter",
    "bird": "duck goose swan seagull gull pigeon parrot owl eagle hawk pelican chicken turkey ostrich flamingo",
    "cat": "kitten kitty",
    "dog": "puppy pup terrier poodle bulldog pug",
    "horse": "pony foal",
    "sheep": "lamb ram",
    "cow": "bull calf ox",
    "bear": "cub grizzly panda",
    "backpack": "back_pack bag",
    "umbrella": "parasol",
    "handbag": "purse bag",
    "tie": "necktie neck_tie bowtie bow_tie",
    "suitcase": "suit_case briefcase bag",
    "frisbee": "disc frisbe",
    "skis": "ski",
    "snowboard": "snow_board board",
    "sports ball": "ball soccer_ball tennis_ball baseball football basketball volleyball",
    "baseball bat": "bat",
    "baseball glove": "glove mitt",
    "skateboard": "skate_board board",
    "surfboard": "surf_board board",
    "tennis racket": "racket racquet tennis_racquet",
    "wine glass": "wineglass glass",
    "cup": "mug glass teacup",
    "sandwich": "burger hamburger cheeseburger sub",
    "hot dog": "hotdog chili_dog",
    "donut": "doughnut",
    "cake": "cupcake cup_cake cheesecake",
    "chair": "armchair stool recliner highchair",
    "couch": "sofa loveseat love_seat futon",
    "potted plant": "plant houseplant",
    "bed": "mattress",
    "dining table": "table",
    "toilet": "urinal toilet_bowl commode",
    "tv": "television monitor computer_monitor computer_screen tv_screen television_screen television_set",
    "laptop": "lap_top laptop_computer computer",
    "remote": "remote_control controller wiimote",
    "cell phone": "phone cellphone smartphone iphone mobile_phone smart_phone",
    "microwave": "microwave_oven",
    "oven": "stove stove_top toaster_oven",
    "refrigerator": "fridge",
    "teddy bear": "teddy bear stuffed_animal stuffed_bear",
    "hair drier": "hair_dryer hairdryer blow_dryer",
    "toothbrush": "tooth_brush",
    **dict.fromkeys(word_set("elephant zebra giraffe kite bottle fork knife spoon bowl banana apple orange"), ""),
    **dict.fromkeys(word_set("broccoli carrot pizza mouse keyboard toaster sink book clock vase scissors bench"), ""),
    "stop sign": "",
}
_GENERAL_TERMS = {
    "animal": "bird cat dog horse sheep cow elephant bear zebra giraffe",
    "vehicle": "car truck bus",
    "fruit": "banana apple orange",
}
# The categories that each singular term may mean.
TERMS: dict[str, set[str]] = {term: set(categories.split()) for term, categories in _GENERAL_TERMS.items()}
for _category, _synonyms in _SYNONYMS.items():
    for _term in (_category, *_synonyms.split()):
        TERMS.setdefault(_term.replace("_", " "), set()).add(_category)

# Singular in form, and yet all of a kind.
MASS_TERMS = {"people": "person", "crowd": "person", "cattle": "cow", "luggage": "suitcase", "baggage": "suitcase"}
IRREGULAR_PLURALS = {
    "child": "children",
    "mouse": "mice",
    "goose": "geese",
    "ox": "oxen",
    "foot": "feet",
    "tooth": "teeth",
}

# Terms that are as often a verb, a sport or a material. They count only after a determiner or adjective.
NEED_ARTICLE = word_set("cook baseball football basketball volleyball ski glass board")
# Terms that are as often adjectives: "a male tennis player".
ALSO_ADJECTIVES = word_set("male female adult baby youth teen")
# After a term, these show that it only describes something else: "train station", "toilet paper".
MODIFIED_NOUNS = word_set(
    "station stop track yard platform depot terminal crossing lane route rack park lot show race trail ramp shop "
    "store stand market factory restaurant parlor oven box cutter pan stone dough sauce paper seat lid tank brush "
    "stall tower shelf case bag cover pad holder cap room area enclosure pen exhibit habitat pasture farm field court "
    "game match team stadium diamond uniform jersey hat helmet suit shirt jacket costume outfit gear equipment pole "
    "lift slope resort lodge run jump trick boot goggle food feeder bath house cage nest leash collar toy bun juice "
    "peel tree bread pie cider soup salad door window wall mirror wing wheel tire engine top cloth leg frame sheet "
    "spread skin print pattern statue sculpture logo sign light lamp ride tour trip driver charger cord booth line "
    "shower control number call shape vase bottle jar desk golf carousel figurine course tray rail"
)
# The whole is still in view, and is what the term names: "clock tower", "laptop screen".
STILL_NAMED = word_set("clock_tower table_top sink_area refrigerator_door fridge_door oven_door glass_top")
# Before a term, these make it another thing: "head board", "power plant", "cable car".
OTHER_THINGS = word_set(
    "cutting_board head_board bulletin_board chalk_board white_board score_board power_plant truck_bed flower_bed "
    "river_bed cable_car box_car coffee_table end_table side_table pool_table eye_glass sun_glass stained_glass "
    "plastic_bag paper_bag trash_bag desktop_computer pay_phone jet_ski water_pitcher"
)
WEARING = word_set("wearing wears wear with in his her")  # such glasses are not for drinking from
DETERMINERS = word_set("a an the his her their its this that one another some each my your")
CLAUSE_WORDS = word_set("and but because so while as since although though which who where when that just only")
PREPOSITIONS = word_set(
    "in on at by to with near beside behind under over above below inside outside into onto from for next around "
    "across along against between through atop underneath down up"
)
AUXILIARIES = word_set("is are was were be been being has have had do does did can could will would")
FUNCTION_WORDS = (
    NEGATIONS
    | DETERMINERS
    | CLAUSE_WORDS
    | PREPOSITIONS
    | AUXILIARIES
    | word_set("of or it he she they there these those what why how many any kind type yes s photo picture image")
)
COUNTS = {"two": 2, "both": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10}
GROUP_WORDS = word_set("group herd flock bunch several many some pile") | COUNTS.keys()
