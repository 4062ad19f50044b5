# A smaller model's cache, mapped to the receiver's. docs/figures.md gives the command.
model: HuggingFaceTB/SmolLM2-360M-Instruct
sender: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
link: datacentre
task: {file: xquad.en.json}
calibration: squad.calibration.json
fidelity: true
answer_tokens: 16
methods: [text, sender_alone, linear_map: {fit_tokens: 8192}, distilled_map]
