"""`baton`"""

from channel.command import application
from channel.fit import fit
from channel.keys import keys
from channel.methods import methods
from channel.replay import replay
from channel.report import report
from channel.run import run

main = application(
    run, replay, report, fit, methods, keys, about="Measure what one agent should send another."
)
