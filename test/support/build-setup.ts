import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const inProject = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** Builds the command once, because a built one starts in a third of the time that tsx takes. */
export default function setup(): void {
  const compiler = inProject("node_modules/typescript/bin/tsc");
  execFileSync(process.execPath, [compiler, "-p", inProject("tsconfig.json"), "--noCheck"], { stdio: "inherit" });
  process.env.TEST_IS_BUILT = "1";
}
