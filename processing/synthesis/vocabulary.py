"""The words for COCO's categories. A multi-word term is written with underscores."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SYNONYMS = {
    "person": "man woman boy girl child kid guy lady gentleman baby toddler infant teen teenager adult male female "
    "youth youngster player skier snowboarder surfer skateboarder skater rider biker cyclist bicyclist motorcyclist "
    "batter catcher pitcher umpire referee goalie athlete jockey cowboy chef cook baker worker officer policeman "
    "fireman firefighter soldier doctor student teacher farmer vendor driver passenger pedestrian spectator tourist "
    "customer bride groom mother father mom dad son daughter friend businessman someone somebody snow_boarder "
    "skate_boarder people crowd",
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
    "cow": "bull calf ox cattle",
    "bear": "cub grizzly panda",
    "backpack": "back_pack bag",
    "umbrella": "parasol",
    "handbag": "purse bag",
    "tie": "necktie neck_tie bowtie bow_tie",
    "suitcase": "suit_case briefcase bag luggage baggage",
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
    "pizza": "pizza_slice",
    "donut": "doughnut",
    "cake": "cupcake cup_cake cheesecake",
    "chair": "armchair stool recliner highchair",
    "couch": "sofa loveseat love_seat futon",
    "potted plant": "plant houseplant",
    "bed": "mattress",
    "dining table": "table",
    "toilet": "urinal toilet_bowl commode",
    "tv": "television monitor computer_monitor computer_screen monitor_screen "
    "tv_screen television_screen television_set",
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
    **dict.fromkeys(word_set("broccoli carrot mouse keyboard toaster sink book clock vase scissors bench"), ""),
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

MASS_TERMS = word_set("crowd cattle luggage baggage")  # singular in form, and yet all of a kind
IRREGULAR_PLURALS = {
    "child": "children",
    "mouse": "mice",
    "goose": "geese",
    "ox": "oxen",
    "foot": "feet",
    "tooth": "teeth",
}

# Without an article, these name the game and not the ball.
ALSO_SPORTS = word_set("baseball football basketball volleyball")
# These end in a term, and yet are another thing.
OTHER_THINGS = word_set(
    "cutting_board head_board bulletin_board chalk_board white_board score_board power_plant truck_bed flower_bed "
    "river_bed cable_car box_car coffee_table end_table side_table pool_table eye_glass sun_glass stained_glass "
    "plastic_bag paper_bag trash_bag desktop_computer pay_phone jet_ski water_pitcher glasses"
)
COUNTS = {"two": 2, "both": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10}
