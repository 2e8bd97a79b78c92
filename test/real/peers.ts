import { execFile } from "node:child_process";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { promisify } from "node:util";
import { lock } from "proper-lockfile";
import { findProgram, PATH_FOLDERS } from "../support/server-process.ts";

const PEERS_DIR = resolve(process.env.PEERS_DIR || join(tmpdir(), "synedrix-peers"));
export const INSTALL_TIMEOUT_MS = 20 * 60_000;
const LOCK_POLL_MS = 1000;
const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;

const LITELLM_VERSION = "1.82.6";
const OLLAMA_VERSION = "0.24.0";
const LLAMA_CPP_BUILD = "9222";
/** conda-forge's package is the library alone. These are what its proxy imports. */
const LITELLM_PROXY_NEEDS =
  "fastapi uvicorn uvloop backoff pyyaml orjson apscheduler pyjwt python-multipart cryptography websockets boto3 mcp rich pynacl email-validator";

/** The path of a program that these tests need and cannot install. */
export function prerequisite(name: string, hint: string): string {
  const path = findProgram(name, PATH_FOLDERS);
  if (!path) throw new Error(`The tests against real programs need ${name}, which is not on PATH. ${hint}`);
  return path;
}

/** This process's PATH, with `bin` first. */
export function pathWith(bin: string): string {
  return [bin, ...PATH_FOLDERS].join(delimiter);
}

export function run(program: string, args: string[], options: { cwd?: string; env?: NodeJS.ProcessEnv } = {}) {
  return promisify(execFile)(program, args, { ...options, timeout: INSTALL_TIMEOUT_MS, maxBuffer: MAX_OUTPUT_BYTES });
}

/** The mark is written last, so an install that was interrupted starts afresh. */
export async function installOnce(name: string, install: (folder: string) => Promise<unknown>): Promise<string> {
  const folder = join(PEERS_DIR, name);
  const mark = join(folder, ".installed");
  if (existsSync(mark)) return folder;
  mkdirSync(PEERS_DIR, { recursive: true, mode: 0o700 });
  const retries = { retries: INSTALL_TIMEOUT_MS / LOCK_POLL_MS, factor: 1, minTimeout: LOCK_POLL_MS };
  const release = await lock(folder, { realpath: false, retries });
  try {
    if (existsSync(mark)) return folder;
    console.log(`Installing ${name} into ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    await install(folder);
    writeFileSync(mark, "");
    return folder;
  } finally {
    await release();
  }
}

function condaPeer(name: string, packages: string[]): Promise<string> {
  return installOnce(name, (folder) => {
    const micromamba = prerequisite("micromamba", `It installs ${name} from conda-forge: see mamba.readthedocs.io.`);
    return run(micromamba, ["create", "--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge", ...packages]);
  });
}

/** The folder that holds Node 24's `node` and `npm`. n8n and the MCP conformance suite do not run on Node 20. */
export async function node24(): Promise<string> {
  return join(await condaPeer("nodejs-24", ["nodejs=24"]), "bin");
}

/** The folder that holds the package's commands. Run them with `PATH: pathWith(await node24())`. */
export async function npmPeer(name: string, version: string): Promise<string> {
  const bin = await node24();
  const folder = await installOnce(`${name.replace("@", "").replace("/", "-")}-${version}`, (cwd) => {
    mkdirSync(cwd);
    writeFileSync(join(cwd, "package.json"), '{"private":true}');
    // `npm run` exports this project's prefix, which would send the install here.
    const args = ["install", `${name}@${version}`, "--prefix", cwd, "--ignore-scripts", "--no-audit", "--no-fund"];
    return run(join(bin, "npm"), args, { cwd, env: { ...process.env, PATH: pathWith(bin) } });
  });
  return join(folder, "node_modules", ".bin");
}

/** The path of the `litellm` command. */
export async function litellm(): Promise<string> {
  const packages = ["python=3.12", `litellm=${LITELLM_VERSION}`, ...LITELLM_PROXY_NEEDS.split(" ")];
  return join(await condaPeer(`litellm-${LITELLM_VERSION}`, packages), "bin", "litellm");
}

/** The path of the `ollama` command. */
export async function ollama(): Promise<string> {
  return join(await condaPeer(`ollama-${OLLAMA_VERSION}`, [`ollama=${OLLAMA_VERSION}=cpu*`]), "bin", "ollama");
}

/** The path of llama.cpp's server. */
export async function llamaServer(): Promise<string> {
  const folder = await condaPeer(`llama.cpp-${LLAMA_CPP_BUILD}`, [`llama.cpp=${LLAMA_CPP_BUILD}=cpu*`]);
  return join(folder, "bin", "llama-server");
}
