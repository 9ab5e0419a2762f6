// One end of a transfer over loopback, in a process of its own.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { monitorEventLoopDelay } from "node:perf_hooks";
import type { Libp2p } from "libp2p";
import {
  type Database,
  decodeResponse,
  encodeBlocksByRangeRequest,
  PROTOCOL_IDS,
} from "../../src/index.js";
import { deferred } from "../../src/shared/async/promises.js";
import { MAX_REQUEST_BLOCKS } from "../../src/shared/constants.js";
import { type Build, loadLibrary, loadNetwork } from "../harness/build.js";
import type { ChainFiles } from "../harness/chain-files.js";
import { answerParent } from "../harness/child.js";
import { type CpuByThread, cpuByThreadMs, cpuSince } from "../harness/usage.js";

export interface NetworkJob extends ChainFiles {
  readonly build: Build;
  readonly datadir: string;
  readonly blocks: number;
  /** The server's multiaddr. */
  readonly address?: string;
}

export interface SyncReport {
  readonly elapsedMs: number;
  readonly head: string;
  readonly cpuMs: CpuByThread;
  readonly delayP99Ms: number;
  readonly peakBytes: number;
}

export interface BareReport {
  readonly elapsedMs: number;
  readonly bytes: number;
}

const LOOPBACK = "/ip4/127.0.0.1/udp/0/quic-v1";
const BARE_PROTOCOL = "/bare/1";
const BARE_READ_BYTES = 64 * 1024;
const BARE_WRITE_BYTES = 256 * 1024;
const SAMPLE_MS = 1;

const job: NetworkJob = JSON.parse(process.argv[2] ?? "");
const { datadir, genesis, build, files, address = "" } = job;

async function open(): Promise<Database> {
  const options = { datadir, genesis, verifier: "none", serveAllProofs: true };
  return (await loadLibrary(build)).openDatabase({ ...options, ...build.settings });
}

/** libp2p as it comes, but for the size of its reads. */
async function bareNode(): Promise<Libp2p> {
  await import("../../src/workers/net/node-20-polyfill.js");
  const { quic } = await import("@chainsafe/libp2p-quic");
  const { createLibp2p } = await import("libp2p");
  const binding = new URL("napi.js", import.meta.resolve("@chainsafe/libp2p-quic"));
  const { prototype } = (await import(binding.href)).Stream;
  const { read } = prototype;
  prototype.read = function (): unknown {
    return read.call(this, BARE_READ_BYTES);
  };
  return createLibp2p({
    addresses: { listen: [LOOPBACK] },
    transports: [quic()],
    connectionMonitor: { enabled: false },
  });
}

answerParent({
  cpu: cpuByThreadMs,

  async serve(): Promise<string> {
    const db = await open();
    const { readResponseFile } = await loadLibrary(build);
    for (const file of files) await db.importResponse(readResponseFile(file));
    await db.flush();
    const { startNetwork } = await loadNetwork(build);
    return String((await startNetwork(db, { listen: LOOPBACK })).addresses[0]);
  },

  /** Timed from the moment that it listens, so the dial and the Status count against it. */
  async sync(): Promise<SyncReport> {
    const db = await open();
    const { startNetwork } = await loadNetwork(build);
    const arrived = deferred();
    db.on("head", ({ slot }) => slot === job.blocks && arrived.resolve());
    await startNetwork(db, { listen: LOOPBACK, bootnodes: [address] });
    const delay = monitorEventLoopDelay({ resolution: SAMPLE_MS });
    delay.enable();
    const startedMs = performance.now();
    const before = cpuByThreadMs();
    await arrived.promise;
    await db.flush();
    return {
      elapsedMs: performance.now() - startedMs,
      head: db.status().head.root,
      cpuMs: cpuSince(before, cpuByThreadMs()),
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
        for (let at = 0; at < bytes.length; at += BARE_WRITE_BYTES)
          if (!stream.send(bytes.subarray(at, at + BARE_WRITE_BYTES))) await once(stream, "drain");
      }
      await stream.close();
    });
    return String(node.getMultiaddrs()[0]);
  },

  /** One request for as many blocks as may be asked for at once. Gives how long they took. */
  async "read range"(): Promise<number> {
    const { multiaddr } = await import("@multiformats/multiaddr");
    const node = await bareNode();
    const count = Math.min(job.blocks, MAX_REQUEST_BLOCKS);
    const startedMs = performance.now();
    const stream = await node.dialProtocol(multiaddr(address), PROTOCOL_IDS.blocksByRange);
    stream.send(encodeBlocksByRangeRequest(1, count));
    async function* pieces(): AsyncGenerator<Uint8Array> {
      for await (const piece of stream) yield piece.subarray();
    }
    let blocks = 0;
    for await (const _ of decodeResponse(pieces())) blocks++;
    if (blocks !== count) throw new Error(`${blocks} of ${count} blocks came`);
    return performance.now() - startedMs;
  },

  async "read bare"(): Promise<BareReport> {
    const { multiaddr } = await import("@multiformats/multiaddr");
    const connection = await (await bareNode()).dial(multiaddr(address));
    const startedMs = performance.now();
    let bytes = 0;
    for await (const piece of await connection.newStream(BARE_PROTOCOL)) bytes += piece.byteLength;
    return { elapsedMs: performance.now() - startedMs, bytes };
  },
});
