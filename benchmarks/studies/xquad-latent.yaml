# Latent steps, against none and against another document's. docs/figures.md gives the command.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 100 Mbit/s, rtt: 10 ms}
task: {file: xquad.en.json, documents: 4}
fidelity: true
answer_tokens: 16
methods:
  - text
  - latent: {steps: [0, 20]}
  - latent: {realign: expected, send: [all, latent]}
  - [wrong_document, latent: {realign: expected, send: latent}]
