import { tellStory } from "./story.ts";

console.log("The runtime is real, and its registry is examples/refund-desk/graphs. The model and the services are");
console.log("stand-ins, and the model believes every ticket. Lines with > are what the stand-ins received.");
process.exitCode = await tellStory(console.log);
