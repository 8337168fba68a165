"""English closed-class words. WordNet lacks them, and langdetect's Wikipedia profile underrates those of dialogue."""

# Contractions are split at the apostrophe, as the tokenizer splits them.
_FUNCTION_WORDS = """
    a an the this that these those some any each every no all both either neither another other such
    i me my mine myself you your yours yourself he him his himself she her hers herself it its itself
    we us our ours ourselves they them their theirs themselves
    who whom whose what which when where why how whatever whether
    someone somebody something anyone anybody anything everyone everybody everything nobody nothing
    am is are was were be been being do does did have has had will would shall should can cannot could may might must
    isn aren wasn weren don doesn didn haven hasn hadn won wouldn shouldn couldn ain ll re ve
    of in on at to for from by with without about into onto over under up down out off through between among against
    during after before since until toward towards upon within
    and or but nor so if because although though unless while than as not there here then too
"""
_INTERJECTIONS = """
    yes yeah yep yup nope nah ok okay hi hey hello bye oh ooh ah aah aw uh um huh hm hmm mm ha haha wow whoa oops ouch
    ugh geez gonna wanna gotta
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
CLOSED_CLASS_WORDS = FUNCTION_WORDS | frozenset(_INTERJECTIONS.split())
