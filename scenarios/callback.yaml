# What survives a long conversation in a cache of 128 rows? Each policy evicts as the sender reads.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  messages:
    - user: I'm organising a walking weekend for six friends and could use some help with the planning. We have rented a cottage in Keswick. None of us is very fit.
    - assistant: That sounds like a lovely weekend. For a group that is not very fit, I would plan one longer walk and one short one, and leave plenty of time for breaks.
    - user: How long should the longer walk be? I don't want anyone to be put off on the first day.
    - assistant: Three or four hours is plenty for a first day. Choose a route that can be cut short, so that anyone who is tired can turn back without spoiling the walk for the others.
    - user: Good idea. What should everyone bring with them? Our friend Marisol cannot eat gluten. I'd like to send round a list this week.
    - assistant: Everyone should bring comfortable boots, a waterproof jacket, a warm layer and a bottle of water. One person should carry a map and a small first aid kit.
    - user: What do we do if it rains all weekend? I don't want us to be stuck indoors with nothing to do.
    - assistant: Light rain need not stop you if everyone has a waterproof jacket. In heavy rain, stay on low ground and keep the walk short. The pencil museum is open until five. It is also worth packing a few games for the evening.
    - user: Should we cook at the cottage or go out to eat? I'd like to keep the cost down if we can.
    - assistant: Cooking at the cottage is cheaper, and it is often more relaxing after a long walk. You could cook on the first night and go out to eat on the second night.
    - user: That sounds like a good balance. The key safe opens with 4172. I'm a little worried that people will arrive at different times.
    - assistant: It helps to send everyone the address and the arrival details in advance. Plan something simple for the first evening, so that it does not matter if some people arrive late.
    - user: How should we share the costs? I don't want to spend the whole weekend collecting money from people.
    - assistant: The easiest way is to ask everyone for the same amount before the trip, and to pay for shared things out of that. Anything that is left over can be returned at the end.
    - user: Is there anything else that I should think about before we go?
    - assistant: Check the weather forecast the day before you leave, and tell someone where you are planning to walk. Apart from that, try not to plan too much, and enjoy the time with your friends.
  questions:
    - {ask: Where is the cottage that we rented?, answers: [Keswick]}
    - {ask: What can Marisol not eat?, answers: [gluten]}
    - {ask: What number opens the key safe?, answers: ["4172"]}
    - {ask: Which museum did you mention?, answers: [pencil]}
    - {ask: What am I organising?, answers: [walking, walk], topic: true}
fidelity: true
methods:
  - none
  - text
  - recent: {budget: 128}
  - snapkv: {budget: 128}
  - h2o: {budget: 128}
  - temporal: {budget: 128}
  - temporal: {budget: 128, unit: token, floor: 0}
