"""`baton`"""

from channel.advise import advise
from channel.artefacts import artefacts
from channel.command import application
from channel.compare import compare
from channel.fit import fit
from channel.keys import keys
from channel.methods import methods
from channel.pack import pack
from channel.replay import replay
from channel.report import report
from channel.run import run
from channel.unpack import unpack

main = application(
    *(advise, run, replay, report, compare, fit, methods, keys, pack, unpack),
    about="Measure what one agent should send another, and then send it.",
)
main.add_typer(artefacts, name="artefacts")
