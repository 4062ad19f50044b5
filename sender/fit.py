"""The process that fits artefacts, so that its memory is given back before a run starts."""

from engine.hub import locate
from protocol.agent import Respond
from protocol.launch import launch
from protocol.sockets import Lane


def _fitter(link: Lane) -> Respond:
    from sender.fitter import fit_missing

    return fit_missing


if __name__ == "__main__":
    launch("sender.fit", _fitter, locate)
