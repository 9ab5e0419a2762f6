import { type ChildProcess, fork, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, vi } from "vitest";
import { type OpenOptions, openDatabase } from "../../src/index.js";
import { formatGenesis } from "../../src/main/engine/genesis/genesis-file.js";
import { type NetworkOptions, startNetwork } from "../../src/net.js";
import { type GenerateOptions, generateChain } from "../../src/testing.js";
import { cliPath } from "../support/cli.js";
import { scratchFolder } from "../support/files.js";

export const LOOPBACK = "/ip4/127.0.0.1/udp/0/quic-v1";
export const VERIFIER = fileURLToPath(new URL("strict-verifier.mjs", import.meta.url));

/** A thousand slots ago, so that a test's blocks are in the past and still served. */
const genesisTime = Math.floor(Date.now() / 1000) - 4000;

/** The limit only guards against a hang. */
export const eventually = <T>(read: () => T | Promise<T>) =>
  expect.poll(read, { timeout: 90_000, interval: 100 });

export const idOf = (address: string) => address.split("/p2p/")[1]!;
export const listenOf = (address: string) => address.split("/p2p/")[0]!;

/** The sum of a metric's series that match `labels`. */
export function metricOf(text: string, name: string, labels = ""): number {
  const lines = text.split("\n").filter((line) => new RegExp(`^${name}[{ ]`).test(line));
  return lines
    .filter((line) => line.includes(labels))
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

export function testChain(options: Partial<GenerateOptions> = {}) {
  const chain = generateChain({
    slots: 40,
    validators: 8,
    proofBytes: 64,
    genesisTime,
    ...options,
  });
  const genesisFile = join(scratchFolder(), "config.yaml");
  writeFileSync(genesisFile, formatGenesis(chain.genesis));
  const blocks = [...chain.blocks()];
  return {
    genesisFile,
    /** The SSZ of the blocks from one slot to another, both included. */
    blocks: (from: number, to: number) => blocks.slice(from - 1, to).map(({ ssz }) => ssz),
    block: (slot: number) => blocks[slot - 1]!.ssz,
    root: (slot: number) => blocks[slot - 1]!.root,
  };
}

export type TestChain = ReturnType<typeof testChain>;

function killer(child: ChildProcess) {
  const exited = once(child, "close");
  const kill = async (signal: NodeJS.Signals = "SIGKILL"): Promise<number | null> => {
    child.kill(signal);
    return (await exited)[0];
  };
  onTestFinished(async () => void (await kill()));
  return kill;
}

/** A process that holds the chain up to `slots`, and publishes what it is told to. */
export async function startProducer(
  chain: TestChain,
  slots: number,
  network: NetworkOptions = {},
  database: Partial<OpenOptions> = {},
) {
  const child = fork(new URL("producer.mjs", import.meta.url), {
    serialization: "advanced",
    execArgv: [],
  });
  const kill = killer(child);
  const replies = new Map<number, (reply: any) => void>();
  child.on("message", (reply: any) => replies.get(reply.id)?.(reply));
  const call = (name: string, argument?: unknown) =>
    new Promise<any>((resolve, reject) => {
      const id = replies.size;
      replies.set(id, ({ result, error }) => (error ? reject(error) : resolve(result)));
      child.send({ id, name, argument });
    });
  await call("open", { genesis: chain.genesisFile, ...database });
  await call("import", chain.blocks(1, slots));
  const options = { listen: LOOPBACK, nodeKey: randomBytes(32), ...network };
  const address: string = await call("join", options);
  return {
    address,
    /** With these, another start is the same peer at the same place. */
    identity: { nodeKey: options.nodeKey, listen: listenOf(address) },
    call,
    kill,
    metric: async (name: string, labels?: string) => metricOf(await call("metrics"), name, labels),
  };
}

/** A `verity-db follow` process, once it listens. */
export async function startFollower(chain: TestChain, args: string[], datadir = scratchFolder()) {
  const places = ["--listen", LOOPBACK, "--api-port", "0", "--data-dir", datadir];
  const command = [cliPath, "follow", "--genesis", chain.genesisFile, ...places, ...args];
  const child = spawn(process.execPath, command);
  const kill = killer(child);
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  await vi.waitUntil(() => /dial \S+\n/.test(output.stdout) || child.exitCode !== null, 90_000);
  const [, url, address] = /Listening on (\S+)\nPeers can dial (\S+)/.exec(output.stdout) ?? [];
  if (!url || !address) throw new Error(`follow did not start: ${output.stderr}`);
  const get = async (route: string): Promise<any> =>
    (await fetch(`${url}/lean/v0/${route}`)).json();
  return {
    url,
    address,
    datadir,
    output,
    kill,
    get,
    pid: child.pid!,
    head: async (): Promise<string> => (await get("fork_choice")).head,
    metric: async (name: string, labels?: string) =>
      metricOf(await (await fetch(`${url}/metrics`)).text(), name, labels),
  };
}

/** A node in this process, for tests of the library. */
export async function startNode(
  chain: TestChain,
  slots: number,
  options: NetworkOptions = {},
  database: Partial<OpenOptions> = {},
) {
  const log: string[] = [];
  const record = (message: string) => void log.push(message);
  const db = await openDatabase({
    genesis: chain.genesisFile,
    inMemory: true,
    verifier: "none",
    workers: 0,
    logger: { debug() {}, info() {}, warn: record, error: record },
    ...database,
  });
  for (const ssz of chain.blocks(1, slots)) await db.importBlock(ssz);
  const network = await startNetwork(db, { listen: LOOPBACK, ...options });
  onTestFinished(() => network.close().then(() => db.close()));
  return {
    db,
    network,
    log,
    address: network.addresses[0]!,
    metric: async (name: string, labels?: string) =>
      metricOf(await network.metrics(), name, labels),
  };
}
