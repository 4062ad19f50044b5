from protocol.conversation import Outline
from protocol.messages import Compressed, Evidence, Summary, Text
from receiver.readers.base import Material, Reader


class TextReader(Reader):
    reads = (Text, Summary, Evidence, Compressed)

    _text = ""
    _turns: Outline = ()

    def read(self, message: Text | Compressed) -> None:
        self._text += message.text_carried()
        self._turns += message.turns

    def contribute(self, material: Material) -> None:
        material.text += self._text
        material.turns += self._turns
