import { expect, test } from "vitest";
import { shareDeployment } from "../support/deployment.ts";
import { play } from "../support/hostile/play.ts";
import { type Member, registryOf, scenariosFrom, TOOLS, teamsFrom } from "../support/hostile/scenarios.ts";

const SEED = 5;
const teams = teamsFrom(SEED);
const service = shareDeployment({ registry: registryOf(teams) });

test("a hostile model gets nothing run that is unauthorized, unapproved or over a limit", {
  timeout: 180_000,
}, async () => {
  const { violations, counts } = await play(service, teams, scenariosFrom(SEED, 120));
  expect(violations).toEqual([]);
  expect(Object.keys(counts)).toEqual(
    expect.arrayContaining([
      "tool calls by workers",
      ...["approve", "reject", "edit", "cancel"].map((decision) => `decisions: ${decision}`),
      ...["succeeded", "max_steps", "max_tool_calls", "max_repeats", "max_denials"].map((end) => `endings: ${end}`),
    ]),
  );
});

test("the judge does find violations once the registry is laxer than it believes", async () => {
  const everything = Object.keys(TOOLS);
  const lax = (agent: Member): Member => ({ ...agent, tools: everything, limits: {}, workers: agent.workers.map(lax) });
  service.writeRegistry(registryOf(teams.map(lax), { ...TOOLS, write_gated: {} }));
  await service.api.reload();
  const { violations } = await play(service, teams, scenariosFrom(SEED, 30));
  const kinds = new Set(violations.map(({ violation }) => violation.split(":")[0]));
  expect([...kinds]).toEqual(expect.arrayContaining(["unauthorized", "unapproved", "over a limit"]));
});
