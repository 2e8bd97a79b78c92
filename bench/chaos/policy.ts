import { allow, deny, startPolicyServer } from "../../test/support/policy-server.ts";
import type { ToolReply } from "../../test/support/tool-server.ts";
import { pick } from "./dice.ts";
import { deedOf, type Stage, tryCounter } from "./stage.ts";

const SHARES = { error: 0.02, denied: 0.05, deniedOnceApproved: 0.1 };
const GATED = ["pay", "refund"];
const DENIABLE = [...GATED, "send", "build"];
/** It is away for the last part of each such period. */
const OUTAGE = { everyMs: 11_000, forMs: 700 };

/** None of these is a verdict, though two look like a yes. */
const ERRORS: ToolReply[] = [
  { status: 500, body: { decision: true } },
  { body: { decision: "true" } },
  { raw: (response) => response.destroy() },
];

/** A policy server that has outages, garbles answers, denies some calls, and changes its mind while a call waits. */
export async function startFailingPolicyServer(stage: Stage) {
  const { dice, logbook } = stage;
  const server = await startPolicyServer();
  const nextTry = tryCounter();
  server.answer(({ action: { name: tool }, resource: { id: key, properties } }) => {
    const { arguments: args, invocation_id, approved_by } = properties;
    const { permits, graph, mayBeOld } = logbook.of(invocation_id);
    const deed = deedOf(tool, args);
    // Tries are counted by deed, because a graph's call with a random id is a new call each time that its node runs.
    const question = [deed, nextTry(deed)];
    const isAway = !stage.isCalm && performance.now() % OUTAGE.everyMs > OUTAGE.everyMs - OUTAGE.forMs;
    if (isAway || stage.fails(SHARES.error, ...question, "policy error")) {
      logbook.count("policyAnswers", "error");
      return pick(ERRORS, dice(...question));
    }
    // The graphs' judge knows no denial, and the last release may have sent an old run's call already.
    const mayDeny = DENIABLE.includes(tool) && !graph && !mayBeOld;
    const share = SHARES.denied + (approved_by.length > 0 && GATED.includes(tool) ? SHARES.deniedOnceApproved : 0);
    if (mayDeny && dice(deed, "denied") < share) {
      logbook.count("policyAnswers", "no");
      return deny({ reason: "Not today." });
    }
    logbook.count("policyAnswers", "yes");
    permits.push({ key, arguments: args, at: performance.now() });
    return allow();
  });
  return server;
}
