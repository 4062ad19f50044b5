# Latent steps, against the text and against another document's. docs/figures.md gives the command.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 100 Mbit/s, rtt: 10 ms}
task: {file: xquad.en.json, documents: 4}
fidelity: true
answer_tokens: 16
methods:
  - text
  - latent: {realign: [auto, matrix]}
  - latent: {send: latent}
  - [wrong_document, latent: {send: latent}]
