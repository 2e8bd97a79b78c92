import { chmodSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/scratch-folder.ts";
import { COMMAND } from "../support/service-process.ts";
import { patternOf, readTutorial, splitAtN8n, startReader } from "../support/tutorial.ts";

// test/real/tutorial.test.ts has what is left out here: npm, the packed tarball and n8n.

const PROJECT = fileURLToPath(new URL("../..", import.meta.url));
const NPX = `#!/bin/sh
[ "$1" = synedrix-runtime ] || exit 127
shift
export npm_command=exec
exec node ${COMMAND.map((word) => `'${word}'`).join(" ")} "$@"
`;

const filesIn = (folder: string) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "utf8")]));

test.each([
  ["a\nb\n", "a\nb\n", true],
  ["a\n…\nd…\n", "a\nb\nc\nd, e\n", true],
  ["a\n", "a\nb\n", false],
  ["a…\n", "a\nb\n", false],
  ["a.\n", "ab\n", false],
  ["", "a\n", false],
])("the shown output %j fits %j: %s", (shown, output, fits) => {
  expect(new RegExp(`^${patternOf(shown)}$`).test(output)).toBe(fits);
});

test("the tutorial goes as it says, and ends with the example's registry", { timeout: 280_000 }, async () => {
  const [folder, bin] = [scratchFolder(), scratchFolder({ npx: NPX })];
  chmodSync(join(bin, "npx"), 0o755);
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(PROJECT, join(folder, "node_modules/synedrix-agent-runtime"));
  const PATH = [bin, dirname(process.execPath), process.env.PATH].join(delimiter);

  const [[install, ...steps]] = splitAtN8n(readTutorial());
  const { name, version } = JSON.parse(readFileSync(join(PROJECT, "package.json"), "utf8"));
  expect(install.text).toContain(`npm install ./${name}-${version}.tgz`);
  await (await startReader(folder, { PATH })).follow(steps);

  expect(filesIn(join(folder, "graphs"))).toEqual(filesIn(join(PROJECT, "examples/refund-desk/graphs")));
});
