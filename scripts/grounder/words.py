"""Word classes from which training labels are built. Nothing at run time reads them."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Nouns that name no thing to point at.
ABSTRACT = words("""
    image picture photo photograph pic scene view shot closeup close-up background foreground front side top bottom
    middle center centre left right edge end corner part area place spot distance way kind type sort variety group bunch
    couple pair lot number herd flock row piece bit set assortment amount color colour shape size style pattern time day
    daytime night nighttime morning evening afternoon noon midday weather air game match sport trick answer question
    reason thing item object position direction motion action midair order use fun name purpose activity content stuff
    detail option choice job profession occupation danger season winter summer spring autumn fall holiday event year
    month week hour minute moment age era decade century period date country state nation continent language term brand
    company business industry service material method manner function role goal task skill technique process effect
    result cause risk safety protection help need problem condition situation setting environment climate temperature
    heat speed height length weight level degree quality quantity count total half rest majority most plenty ton dozen
    series collection array range selection mix combination category class breed species genre theme design form
    structure feature aspect appearance look expression emotion mood feeling gender relationship location region space
    surface origin source power energy evidence indication indicator clue fact idea example case point sense chance
    possibility attention interest care control balance movement move pose stance practice competition race ride trip
    travel vacation work leisure recreation entertainment transportation transport mode means flavor taste texture diet
    nutrient vitamin protein calorie fat health life nature history culture tradition rule law cost price value occasion
    celebration one other others something anything nothing everything someone somebody anyone anybody nobody everyone
    viewer frame focus perspective angle sight turn jump stunt break swing hit serve play access comfort support shade
    daylight darkness sunlight lighting sound music noise smell information presence absence lack difference addition
    course general today tomorrow past future self leftmost rightmost tennis soccer skiing surfing skateboarding
    snowboarding cooking storage contact charge layer pile stack sum portion section first second third wind show
    ingredient airline run flight substance portrait element destination sponsor selfie america english birthday
    relation electricity establishment setup title maneuver world unit none call zone story conversation golf collage
    force song manufacturer visibility public make league habitat arrangement hold asia session act india tournament
    change emergency placement religion exercise organization accident presentation code cuisine version characteristic
    consistency gravity search internet ceremony protest sex christmas program tour damage subject property entity
    forefront technology orientation posture france breeze usa london status africa momentum opposite photography europe
    touch japan england throw backdrop possession vision component classification progress outcome limit ability midst
    laugh warmth australia talk mexico architecture lesson project connection exposure plan fashion test treatment
    locale trouble mechanism privacy purchase reference preparation depth layout performance germany contest growth
    behavior description resolution pastime scenario vicinity abundance objective while violence member cleanliness
    maintenance hazard shine
""")
COLOURS = words("red blue green yellow white black brown gray grey pink purple orange")
NOT_DESCRIBING = words("many several other few various multiple numerous more most much same own only such lots")
PLURALS = words("people men women children sheep cattle deer geese mice feet teeth police crowd family team")
MALE = words("man men boy boys guy guys male males gentleman gentlemen father dad he his him son groom")
FEMALE = words("woman women girl girls lady ladies female females mother mom she her daughter bride")
NEUTRAL_PEOPLE = words("""
    person people persons child children kid kids baby toddler adult adults crowd group couple family team player
    players worker workers spectators audience friends students others individuals teenagers onlookers pedestrians
""")
# Often in a photo without anyone saying so, so silence about them is no sign of absence.
TAKEN_FOR_GRANTED = words("""
    shirt t-shirt top pants jeans shorts trousers clothes clothing outfit attire jacket coat sweater sweatshirt shoe
    sneaker sock sleeve hair head face hand arm leg foot feet eye ear nose mouth finger neck back body shoulder knee lap
    chest wall floor ground ceiling sky cloud tree bush plant grass leaf leaves branch road street sidewalk pavement
    path building window door light shadow line pole sign letter writing logo table chair seat dirt field room city park
    outside yard land water white black blue red green stripe spot reflection house post fence rail railing bag gear
""")


def singular(word: str) -> str:
    """Good enough to tell whether two mentions name one kind of thing."""
    word = word.lower()
    if word.endswith("ies") and len(word) > 5:
        return word[:-3] + "y"
    if word.endswith(("ches", "shes", "sses", "xes", "buses")):
        return word[:-2]
    return word if word.endswith(("ss", "us")) else word.removesuffix("s")


def is_in(word: str, group: frozenset[str]) -> bool:
    return word.lower() in group or singular(word) in group


def plural(noun: str) -> str:
    irregular = {"person": "people", "man": "men", "woman": "women", "child": "children", "mouse": "mice"}
    irregular |= {"knife": "knives", "sheep": "sheep", "broccoli": "pieces of broccoli", "shelf": "shelves"}
    if noun in irregular:
        return irregular[noun]
    if noun.endswith(("ch", "sh", "ss", "x", "us")):
        return noun + "es"
    if noun.endswith("y") and noun[-2] not in "aeiou":
        return noun[:-1] + "ies"
    return noun if noun.endswith("s") else noun + "s"


def with_article(noun: str) -> str:
    if noun.endswith("s") and not noun.endswith(("ss", "us")):
        return noun
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"
