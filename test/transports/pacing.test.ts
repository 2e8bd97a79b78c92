import { expect, test } from "vitest";
import type { MemoryBudget, Share } from "../../src/policy/memory-budget.ts";
import { createPacer } from "../../src/transports/http/pacing.ts";

const waitFor = (turns: MemoryBudget) => turns.wait(1) as Promise<Share>;

test("a tenant's second large body waits, and neither its small ones nor another tenant's do", async () => {
  const [pace, order] = [createPacer(), [] as string[]];
  const send = (tenant: string, bytes: number) =>
    pace(tenant, bytes, waitFor).then(() => order.push(`${tenant} ${bytes}`));
  await send("a", 1e6);
  await Promise.all([send("a", 2e6), send("a", 1e5), send("b", 1e6)]);
  expect(order).toEqual(["a 1000000", "a 100000", "b 1000000", "a 2000000"]);
});

test("a body that releases its pause holds up no other", async () => {
  const pace = createPacer();
  const [long] = await Promise.all([pace("a", 32e6, waitFor), pace("b", 1e6, waitFor)]);
  long?.release();
  expect(await Promise.race(["b", "a"].map((tenant) => pace(tenant, 1e6, waitFor).then(() => tenant)))).toBe("a");
});
