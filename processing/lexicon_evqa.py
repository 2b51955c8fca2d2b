"""The English word classes that phrase proposal needs. Any word not listed is taken for a noun."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = word_set("""
    a an the this that these those his her its their my your our some any each every another both either all such
    several many multiple various numerous few much more most lots one two three four five six seven eight nine ten
""")
NEGATIONS = word_set("no not without neither nor never none nobody lacks lack lacking cannot")
COPULAS = word_set("is are was were be been being am look looks seem seems appear appears")
# A negation holds until one of these.
CLAUSE_WORDS = word_set("and but because while so although though whereas only just instead since except")
PREPOSITIONS = word_set("""
    in on at by with near beside behind above below under underneath beneath over inside outside around across along
    alongside against among amongst amid between through throughout toward towards into onto from atop past within
    during upon beyond
""")
FUNCTION_WORDS = (DETERMINERS | NEGATIONS | COPULAS | CLAUSE_WORDS | PREPOSITIONS) | word_set("""
    i you he she it we they him them me us hers theirs himself herself itself themselves something anyone
    anything everyone everything nothing somewhere everywhere anywhere other others own same who whom whose
    which what where when why how whether there here of to for as or if than then up down out off away back together
    next about like after before until per via has have had having do does did doing done will would shall should
    could may might must very too also even still quite rather almost already always often yet ever again well yes
    enough less least nearby overhead upside ahead apart alone forward outdoors indoors due else now today
""")
ADJECTIVES = word_set("""
    red blue green yellow white black brown grey gray pink purple beige tan golden dark bright colorful colourful big
    small large little tiny huge giant tall short long wide narrow high low thin thick fat round flat old young new
    modern clean dirty messy neat tidy wet dry hot cold warm cool empty full open clear cloudy sunny rainy snowy
    overcast grassy sandy rocky furry fluffy shiny wooden fresh ripe raw happy sad angry calm busy ready visible
    present asleep awake alive dead real fake good bad nice pretty beautiful cute different similar typical common
    heavy soft hard smooth rough sharp deep shallow steep straight close far fast slow safe healthy wild able single
    double lush blurry rectangular circular triangular natural professional formal casual broken made shown seen worn
    diagonal vertical horizontal smaller larger bigger older younger
""")
# Nouns that name no thing to point at.
ABSTRACT_NOUNS = word_set("""
    image picture photo photograph scene view shot closeup background foreground front side top bottom middle center
    centre left right edge end corner part area place spot distance way kind type sort variety group bunch couple pair
    lot number herd flock row piece bit set assortment amount color colour shape size style pattern time day daytime
    night nighttime morning evening weather air game match sport trick answer question reason thing item object
    position direction motion action midair order use fun name purpose activity content stuff detail
""")
VERBS = word_set("""
    sit stand hold wear ride eat drink play walk run fly lie lay hang carry throw catch hit kick swing jump swim
    drive pull push talk read write sleep rest wait stare smile laugh pose lean reach take make give get go come put
    say show contain include indicate display feature cover fill graze feed cut cook prepare serve move travel pass
    cross perform enjoy grow float shine see use try keep need want live mean stick stop watch work surround face
    point gather share depict suggest tell know belong provide allow blow bite chew perch sail skate surf climb fall
    held wore rode ate sat stood took taken thrown eaten ridden driven drawn written built lit hung laid grown kept
""")
# Verbs above that are just as often things.
VERB_NOUNS = word_set("drink display cover stop watch face stick cross skate swing cook fly sail float")
ING_NOUNS = word_set("""
    building ceiling painting clothing railing awning icing frosting topping dressing stuffing pudding dumpling
    earring ring wing king string spring swing sling thing lightning bedding siding crossing duckling drawing lettering
""")
# Participles that start a compound noun, as in "parking meter".
ING_COMPOUNDS = word_set("""
    parking-meter parking-lot dining-table dining-room living-room cutting-board frying-pan washing-machine
    shopping-cart shopping-bag swimming-pool bathing-suit baking-sheet vending-machine rocking-chair fishing-rod
""")
ED_NOUNS = word_set("bed shed sled seed weed seaweed moped bobsled reed steed flatbed riverbed")
LY_NOUNS = word_set("family butterfly dragonfly fly jelly belly lily doily dolly")
IRREGULAR_PLURALS = word_set("""
    people men women children sheep cattle fish deer geese mice feet teeth police crowd family team luggage baggage
    fruit broccoli policemen firemen gentlemen oxen
""")
SINGULARS_IN_S = word_set("bus gas lens canvas tennis cactus octopus asparagus hippopotamus rhinoceros scissors")
