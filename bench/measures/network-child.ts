// One end of a transfer over loopback, in a process of its own. It reports on standard output.
import { once } from "node:events";
import { writeSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { openDatabase, readResponseFile } from "../../src/index.js";
import { startNetwork } from "../../src/net.js";
import { deferred } from "../../src/shared/async.js";
import type { EngineSettings } from "../harness/build.js";
import type { ChainFiles } from "../harness/chain-files.js";

export interface NetworkJob extends ChainFiles {
  readonly role: keyof typeof ROLES;
  readonly engine: EngineSettings;
  readonly datadir: string;
  readonly blocks: number;
  /** The server's multiaddr. */
  readonly address?: string;
}

export interface TransferReport {
  readonly elapsedMs: number;
  /** The head, or the count of bytes. */
  readonly outcome: string;
  readonly delayP99Ms?: number;
  readonly peakBytes?: number;
}

const LOOPBACK = "/ip4/127.0.0.1/udp/0/quic-v1";
const BARE_PROTOCOL = "/bare/1";
const WRITE_BYTES = 256 * 1024;
const SAMPLE_MS = 1;

const job: NetworkJob = JSON.parse(process.argv[2] ?? "");
const { datadir, genesis, engine, files, address = "" } = job;
const open = () =>
  openDatabase({ datadir, genesis, verifier: "none", serveAllProofs: true, ...engine });

/** libp2p as it comes, or with the reads that this product gives its transport. */
async function bareNode(isTuned = false) {
  await import("../../src/workers/net/node-20.js");
  if (isTuned) await import("../../src/workers/net/quic.js");
  const { quic } = await import("@chainsafe/libp2p-quic");
  const { createLibp2p } = await import("libp2p");
  return createLibp2p({
    addresses: { listen: [LOOPBACK] },
    transports: [quic()],
    connectionMonitor: { enabled: false },
  });
}

async function readBare(isTuned: boolean): Promise<TransferReport> {
  const { multiaddr } = await import("@multiformats/multiaddr");
  const connection = await (await bareNode(isTuned)).dial(multiaddr(address));
  const startedMs = performance.now();
  let bytes = 0;
  for await (const piece of await connection.newStream(BARE_PROTOCOL)) bytes += piece.byteLength;
  return { elapsedMs: performance.now() - startedMs, outcome: String(bytes) };
}

const ROLES = {
  async serve(): Promise<string> {
    const db = await open();
    for (const file of files) await db.importResponse(readResponseFile(file));
    await db.flush();
    return String((await startNetwork(db, { listen: LOOPBACK })).addresses[0]);
  },

  /** Timed from the moment that it listens, so the dial and the Status count against it. */
  async sync(): Promise<TransferReport> {
    const db = await open();
    const arrived = deferred();
    db.on("head", ({ slot }) => slot === job.blocks && arrived.resolve());
    await startNetwork(db, { listen: LOOPBACK, bootnodes: [address] });
    const delay = monitorEventLoopDelay({ resolution: SAMPLE_MS });
    delay.enable();
    const startedMs = performance.now();
    await arrived.promise;
    await db.flush();
    return {
      elapsedMs: performance.now() - startedMs,
      outcome: db.status().head.root,
      delayP99Ms: delay.percentile(99) / 1e6,
      peakBytes: process.resourceUsage().maxRSS * 1024,
    };
  },

  /** Sends from memory. */
  async "serve bare"(): Promise<string> {
    const contents = await Promise.all(files.map((file) => readFile(file)));
    const node = await bareNode();
    await node.handle(BARE_PROTOCOL, async (stream) => {
      for (const bytes of contents) {
        for (let at = 0; at < bytes.length; at += WRITE_BYTES)
          if (!stream.send(bytes.subarray(at, at + WRITE_BYTES))) await once(stream, "drain");
      }
      await stream.close();
    });
    return String(node.getMultiaddrs()[0]);
  },

  "read bare": () => readBare(false),
  "read tuned": () => readBare(true),
};

// The parent ends this process by closing its input, which it cannot forget to do.
process.stdin.on("end", () => process.kill(process.pid, "SIGKILL")).resume();
writeSync(1, `${JSON.stringify(await ROLES[job.role]())}\n`);
