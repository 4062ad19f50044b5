from protocol.messages import Compressed, Evidence, Summary, Text
from receiver.readers.base import Material, Reader


class TextReader(Reader):
    reads = (Text, Summary, Evidence, Compressed)

    _text = ""

    def read(self, message: Text | Compressed) -> None:
        self._text += message.text_carried()

    def contribute(self, material: Material) -> None:
        material.text += self._text
