import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { answered } from "../../src/gate/flow.ts";
import { GraphWatch } from "../../src/gate/graph-watch.ts";
import { Suspects } from "../../src/replica/suspects.ts";

// From outside, a turn that is held for nothing shows only as lost time, so these look at the turns themselves.

/** `told` is each run that the database was told has the turn. */
function setUp() {
  const told = [];
  const database = { query: async (_, [, runId]) => void told.push(runId) };
  const suspects = new Suspects({ database }, "replica");
  return { told, graphOf: (runId) => new GraphWatch(suspects.watch(runId, 2)) };
}

test("a suspect's parallel calls all get their answers in its one turn, and the next suspect still waits", async () => {
  const { graphOf } = setUp();
  const [first, parallel, last] = ["first", "parallel", "last"].map(graphOf);
  const resumed = [];
  const call = (graph, name) => graph.around(async () => answered(name)).then(() => resumed.push(name));
  await first.enter();
  const calls = [call(parallel, "a"), call(last, "z"), call(parallel, "b")];
  await nextTurn();
  expect(resumed).toEqual([]);

  first.close();
  await nextTurn();
  expect(resumed).toEqual(["a", "b"]);
  parallel.close();
  await Promise.all(calls);
});

test("calls that are answered from the record keep the turn, and one that goes out gives it up", async () => {
  const { told, graphOf } = setUp();
  const graph = graphOf("run");
  await graph.enter();
  for (let count = 0; count < 20; count += 1) await graph.around(async () => answered("recorded"));
  await nextTurn();
  expect(told).toEqual(["run"]);

  await graph.around(async () => answered(await nextTurn()));
  expect(told).toEqual(["run", null, "run"]);
});
