import { setTimeout as sleep } from "node:timers/promises";
import type { Body, Stage } from "./stage.ts";

const EVERY_MS = 100;
const WARM_UP = { rounds: 5, charges: 8 };

async function charge({ steady }: Stage, order: string) {
  const sentAt = performance.now();
  const fields = { agent_id: "cashier", invocation_id: order, input: order, active_tool_set: ["charge"] };
  const envelope: Body = await steady.invoke(fields).then(
    ({ body }) => body,
    () => ({}),
  );
  const isUnknown = envelope.actions?.some(({ status }: Body) => status === "unknown") === true;
  return { order, ms: performance.now() - sentAt, isUnknown, hasFailed: !isUnknown && envelope.status !== "succeeded" };
}

export async function warmUp(stage: Stage): Promise<void> {
  for (let round = 0; round < WARM_UP.rounds; round += 1) {
    await Promise.all(Array.from({ length: WARM_UP.charges }, (_, n) => charge(stage, `warm-up-${round}-${n}`)));
  }
}

/** Charges at a steady rate, without waiting for answers, until `abuse` settles. It judges by replies and by the tool's server. */
export async function chargeDuring(stage: Stage, abuse: Promise<unknown>) {
  let isOver = false;
  void Promise.allSettled([abuse]).then(() => {
    isOver = true;
  });
  const pending = [];
  for (const start = performance.now(); !isOver; await sleep(start + pending.length * EVERY_MS - performance.now())) {
    pending.push(charge(stage, `order-${pending.length}`));
  }
  const charges = await Promise.all(pending);
  const arrived = stage.tools.at("/charge").map(({ body }) => body.order);
  const times = charges.map(({ ms }) => ms).sort((a, b) => a - b);
  return {
    charges: charges.length,
    failed: charges.filter(({ hasFailed }) => hasFailed).length,
    unknown: charges.filter(({ isUnknown }) => isUnknown).length,
    notOnce: charges.filter(({ order, isUnknown }) => {
      const count = arrived.filter((each) => each === order).length;
      return count > 1 || (count === 0 && !isUnknown);
    }).length,
    p99Ms: times[Math.ceil(times.length * 0.99) - 1],
  };
}
