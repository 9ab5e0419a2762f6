// A devnet on loopback: two nodes with two validators each, and `verity-db follow` in a process of
// its own. It ends once the follower has seen a few slots finalized.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { openDatabase } from "verity-db";
import { startNetwork } from "verity-db/net";
import { generateChain, writeChain } from "verity-db/testing";
import { runDuties, type ValidatorNode } from "./validator-node.js";

const FINAL_SLOT = 2;
/** For the nodes to start. Slots missed after genesis would put finality off. */
const START_SECONDS = 5;
const GIVE_UP_MS = 150_000;
const LOOPBACK = "/ip4/127.0.0.1/udp/0/quic-v1";
const CLI = fileURLToPath(new URL("main/cli/main.js", import.meta.resolve("verity-db")));

/** Shows the follower's lines, and returns whether they reached `FINAL_SLOT`. */
async function watchFollower(folder: string, signal: AbortSignal): Promise<boolean> {
  const command = "follow --datadir data --genesis config.yaml --bootnodes nodes.yaml";
  const args = [...command.split(" "), "--listen", LOOPBACK, "--port", "0"];
  console.log(`$ verity-db ${args.join(" ")}`);
  const follower = spawn(process.execPath, [CLI, ...args], {
    cwd: folder,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(follower, "exit");
  let isFinal = false;
  for await (const line of createInterface({ input: follower.stdout, signal })) {
    console.log(line);
    isFinal = Number(/finalized (\d+)/.exec(line)?.[1]) >= FINAL_SLOT;
    if (isFinal) break;
  }
  follower.kill();
  await exited;
  return isFinal;
}

const folder = await mkdtemp(join(tmpdir(), "verity-devnet-"));
const nodes: ValidatorNode[] = [];
const stop = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stop.abort());
setTimeout(() => stop.abort(), GIVE_UP_MS).unref();
try {
  console.log("Signatures and proofs are stand-ins. A slot takes 4 s.");
  const genesisTime = Math.ceil(Date.now() / 1000) + START_SECONDS;
  const chain = generateChain({ slots: 1, validators: 4, proofBytes: 0, genesisTime });
  const { genesisFile } = await writeChain(chain, folder);
  const addresses = (): string[] => nodes.flatMap(({ network }) => network.addresses);
  for (const index of [0, 1]) {
    const db = await openDatabase({
      datadir: join(folder, `node-${index}`),
      genesis: genesisFile,
      verifier: new URL("stand-ins.js", import.meta.url),
      workers: 1,
    });
    const network = await startNetwork(db, { listen: LOOPBACK, bootnodes: addresses() });
    nodes.push({ db, network, validators: [index, index + 2] });
  }
  await writeFile(
    join(folder, "nodes.yaml"),
    addresses().map((address) => `- ${address}\n`),
  );

  const [isFinal] = await Promise.all([
    watchFollower(folder, stop.signal).finally(() => stop.abort()),
    ...nodes.map((node) => runDuties(node, stop.signal)),
  ]);
  console.log(isFinal ? "The follower saw the devnet finalize." : "Stopped before finality.");
  process.exitCode = isFinal ? 0 : 1;
} finally {
  stop.abort();
  for (const { db, network } of nodes) await network.close().then(() => db.close());
  await rm(folder, { recursive: true, force: true });
}
