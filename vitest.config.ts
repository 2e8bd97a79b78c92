import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** These files are short but slow. Vitest goes by size, and would leave them to run alone at the end. */
const SLOW = /(browser|chaos|hostile)\.test\.ts$/;

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }: TestSpecification) => (SLOW.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((first, second) => rank(first) - rank(second));
  }
}

/**
 * Loading the service takes seconds, so most files share a process. These need one each: they replace globals, or load
 * graph files, whose hooks stay in the process.
 */
const ISOLATED = [
  "test/{cli,console,examples,langgraph,outbound,patterns,telemetry}/*.test.ts",
  "test/gate/{approvals,identity,memory,provenance,ungoverned,unsettled-calls}.test.ts",
  "test/tools/{data-paths,mcp,module}.test.ts",
  "test/transports/oidc.test.ts",
];
const exclude = ["test/real/**", "**/node_modules/**"];
const timeouts = { testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    globalSetup: ["test/support/build-setup.ts", "test/support/global-setup.ts"],
    maxWorkers: 2,
    sequence: { sequencer: SlowFirst },
    projects: [
      { test: { name: "isolated", include: ISOLATED, exclude, ...timeouts } },
      {
        test: {
          name: "shared",
          include: ["test/**/*.test.ts"],
          exclude: [...exclude, ...ISOLATED],
          isolate: false,
          ...timeouts,
        },
      },
    ],
  },
});
