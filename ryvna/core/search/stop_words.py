"""Words too common to say what a query is about, in lower case and without Latin accents."""

STOP_WORDS = {
    "english": """
        a about after again all also am an and any are aren't as at be because been before being between
        both but by can can't could couldn't did didn't do does doesn't doing don't during each for from had
        hadn't has hasn't have haven't having he her here hers herself him himself his how i if in into is
        isn't it its itself just me might more most much my myself no nor not of on only or other our ours
        ourselves she should shouldn't so some such than that the their theirs them themselves then there
        these they this those through to too until very was wasn't we were weren't what when where which
        while who whom whose why will with won't would wouldn't you your yours yourself
    """,
    "dutch": """
        aan als bij dat de die dit een en er haar had heb heeft het hij hoe ik in is je maar met mijn naar
        niet of om ook op te uit van voor waar waarom wanneer was wat we welke wie wij ze zij zijn
    """,
    "french": """
        a au aux avec c ce ces cette comment d dans de des du elle en est et il ils j je l la le les leur ma
        mais mes mon n ne nous on ont ou par pas pour pourquoi qu quand que quel quelle qui quoi s sa se ses
        sont sur tu un une vous y
    """,
    "german": """
        aber als am an auch auf aus bei das dass dem den der des die du ein eine einem einen einer er es fur
        habe haben hat ich ihr im in ist mein meine mit nach nicht oder sich sie sind uber um und von wann
        war warum was welche wer wie wir wird wo zu zum zur
    """,
    "italian": """
        a al alla che chi ci come con cosa da dei del della di dove e gli ha ho i il in io l la le lo ma mi
        mia mio nel nella non o per perche quale quando si sono su un una uno
    """,
    "portuguese": """
        a ao as com como da das de do dos e ela ele em eu foi mas meu minha na nao nas no nos o onde os ou
        para por qual quando que quem se seu sua um uma
    """,
    "russian": """
        а без бы был была было в вы где да для до его ее же за и из или к как какой когда кто ли мой мы на
        не но о он она они от по почему с так то ты у что это я
    """,
    "spanish": """
        a al como con cual cuando de del donde el ella en es esta este fue ha la las le lo los me mi mis no
        o para pero por que quien se son su sus un una y yo
    """,
}
