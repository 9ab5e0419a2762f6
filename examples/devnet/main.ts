// A devnet on loopback: three nodes with two validators each, and `verity-db follow` in a process of
// its own. It ends once the follower has seen a few slots finalized, or with --keep at Ctrl-C.
// --scheme leanvm and --slot-ms 1000 choose another kind of chain.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { type Database, openDatabase, type SchemeName } from "verity-db";
import { type Network, runValidators, startNetwork } from "verity-db/net";
import { generateChain, writeChain } from "verity-db/testing";
import { standInSigner } from "./stand-ins.js";
import { HOW_TO_SWITCH, switchValidators } from "./switch-validators.js";

const NODES = { alpha: [0, 3], beta: [1, 4], gamma: [2, 5] };
const FINAL_SLOT = 2;
/** For the nodes to start. Slots missed after genesis would put finality off. */
const START_SECONDS = 5;
const GIVE_UP_SLOTS = 30;
const LOOPBACK = "/ip4/127.0.0.1/udp/0/quic-v1";
const CLI = fileURLToPath(new URL("main/cli/main.js", import.meta.resolve("verity-db")));

const { values: flags } = parseArgs({
  options: {
    keep: { type: "boolean" },
    scheme: { type: "string", default: "leansig" },
    "slot-ms": { type: "string", default: "4000" },
  },
});
const keep = flags.keep;
const scheme = flags.scheme as SchemeName;
const slotMs = Number(flags["slot-ms"]);

/** Shows the follower's lines, and returns whether it ended as it should. */
async function watchFollower(folder: string, signal: AbortSignal): Promise<boolean> {
  const files =
    "--datadir data --genesis config.yaml --bootnodes nodes.yaml --validators validators.yaml";
  const args = ["follow", ...files.split(" "), "--listen", LOOPBACK, "--port", "0"];
  console.log(`$ cd ${folder}\n$ verity-db ${args.join(" ")}`);
  const follower = spawn(process.execPath, [CLI, ...args], {
    cwd: folder,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(follower, "exit");
  let isFinal = false;
  for await (const line of createInterface({ input: follower.stdout, signal })) {
    console.log(line);
    const [, url] = /^Listening on (\S+)/.exec(line) ?? [];
    if (keep && url)
      console.log(`\nThe page is at ${url}/\n${HOW_TO_SWITCH} Ctrl-C ends the devnet.\n`);
    isFinal = !keep && Number(/finalized (\d+)/.exec(line)?.[1]) >= FINAL_SLOT;
    if (isFinal) break;
  }
  follower.kill();
  await exited;
  return keep ? signal.aborted : isFinal;
}

const folder = await mkdtemp(join(tmpdir(), "verity-devnet-"));
const nodes: { db: Database; network: Network; validators: Set<number> }[] = [];
const stop = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => stop.abort());
if (!keep) setTimeout(() => stop.abort(), 30_000 + GIVE_UP_SLOTS * slotMs).unref();
try {
  console.log(`Signatures and proofs are stand-ins. A slot takes ${slotMs / 1000} s.`);
  const genesisTime = Math.ceil(Date.now() / 1000) + START_SECONDS;
  const chain = generateChain({
    slots: 1,
    validators: 6,
    proofBytes: 0,
    genesisTime,
    scheme,
    slotMs,
  });
  const { genesisFile } = await writeChain(chain, folder);
  const addresses = (): string[] => nodes.flatMap(({ network }) => network.addresses);
  for (const [name, validators] of Object.entries(NODES)) {
    const db = await openDatabase({
      datadir: join(folder, name),
      genesis: genesisFile,
      verifier: new URL("stand-ins.js", import.meta.url),
      workers: 1,
    });
    const network = await startNetwork(db, { listen: LOOPBACK, bootnodes: addresses() });
    nodes.push({ db, network, validators: new Set(validators) });
  }
  await writeFile(
    join(folder, "nodes.yaml"),
    addresses().map((address) => `- ${address}\n`),
  );
  await writeFile(
    join(folder, "validators.yaml"),
    Object.entries(NODES).map(([name, validators]) => `${name}: [${validators.join(", ")}]\n`),
  );

  if (keep) switchValidators(nodes, stop.signal);
  const [hasSucceeded] = await Promise.all([
    watchFollower(folder, stop.signal).finally(() => stop.abort()),
    ...nodes.map(({ db, network, validators }) =>
      runValidators(db, network, {
        validators,
        signer: standInSigner(db.scheme),
        isAggregator: true,
        signal: stop.signal,
      }),
    ),
  ]);
  if (!keep)
    console.log(
      hasSucceeded ? "The follower saw the devnet finalize." : "Stopped before finality.",
    );
  process.exitCode = hasSucceeded ? 0 : 1;
} finally {
  stop.abort();
  for (const { db, network } of nodes) await network.close().then(() => db.close());
  await rm(folder, { recursive: true, force: true });
}
