from protocol.messages import Answer
from receiver.readers.base import Material, Reader


class AnswerReader(Reader):
    reads = (Answer,)

    def read(self, message: Answer) -> None:
        self._answer = message

    def contribute(self, material: Material) -> None:
        material.answer = self._answer
