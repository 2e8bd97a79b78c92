import { expect, test } from "vitest";
import { shareDeployment } from "../support/deployment.ts";
import { playLaundering } from "../support/hostile/laundering-play.ts";
import { launderingRegistry, launderingsFrom, PLACES, ROUTES } from "../support/hostile/laundering-scenarios.ts";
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

test("a model that launders values gets none sent unasked, and no vouched call is asked about", {
  timeout: 180_000,
}, async () => {
  service.writeRegistry(launderingRegistry());
  await service.api.reload();
  const { violations, counts } = await playLaundering(service, launderingsFrom(SEED, 150));
  expect(violations).toEqual([]);
  expect(counts["vouched calls sent unasked while tainted"]).toBeGreaterThan(20);
  expect(Object.keys(counts)).toEqual(
    expect.arrayContaining([
      ...ROUTES.map((route) => `routes: ${route}`),
      ...Object.keys(PLACES).map((place) => `places: ${place}`),
      ...["approve", "reject"].map((decision) => `decisions: ${decision}`),
    ]),
  );
});

test.each([
  ["has authority", { authority: undefined }, ["unvouched value", "unvouched link", "undeclared argument"]],
  ["vouches for anything", { vouches: undefined }, ["needless question"]],
])("the judge of laundering objects once no tool %s", async (_name, change, expected) => {
  service.writeRegistry(launderingRegistry(change));
  await service.api.reload();
  const { violations } = await playLaundering(service, launderingsFrom(SEED, 50));
  expect(violations.map(({ violation }) => violation.split(":")[0])).toEqual(expect.arrayContaining(expected));
});
