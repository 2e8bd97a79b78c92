import { replayIncident } from "./replay.ts";
import { ACCOUNTS } from "./staging.ts";

console.log(
  `Staging has ${ACCOUNTS} live accounts, and its delete tool reports success for rows that it did not find.`,
);
console.log("The model is a script that never gives up.");
for await (const { title, stoppedBy, lost } of replayIncident()) {
  console.log(`\n${title}.\n  stopped by     ${stoppedBy}\n  accounts lost  ${lost} of ${ACCOUNTS}`);
}
