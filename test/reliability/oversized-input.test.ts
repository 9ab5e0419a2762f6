import { spawnSync } from "node:child_process";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Header } from "tar";
import { describe, expect, it } from "vitest";
import { MAX_ENTRY_BYTES } from "../../src/main/testing/conformance/tarball.js";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import { MIB } from "../../src/shared/constants.js";
import { MAX_CHUNK_WIRE_BYTES } from "../../src/shared/wire/chunk-scanner.js";
import { encodeChunk } from "../../src/shared/wire/chunks.js";
import { decodeGossip } from "../../src/shared/wire/snappy.js";
import { encodeVarint } from "../../src/shared/wire/varint.js";
import { cliPath } from "../support/cli.js";
import { open } from "../support/engine.js";
import { projectRoot, scratchFolder } from "../support/files.js";
import { needsTool } from "../support/needs.js";
import { sampled } from "../support/sampled.js";
import { scaled } from "./support/cases.js";
import { writeGenesis } from "./support/child-node.js";

const { genesis } = generateChain({ slots: 1, validators: 4 });
const IDENTIFIER = encodeChunk(0, Buffer.alloc(0)).subarray(2);
const chunkStart = (declared: number) =>
  Buffer.concat([Buffer.of(0), encodeVarint(declared), IDENTIFIER]);

describe("an endless response is refused after a bounded read", () => {
  it.each([
    ["a huge declared length", chunkStart(2 ** 40), Buffer.alloc(4), MIB],
    [
      "padding frames",
      chunkStart(100),
      Buffer.concat([Buffer.of(0xfe, 0, 4, 0), Buffer.alloc(1024)]),
      MAX_CHUNK_WIRE_BYTES,
    ],
    ["empty padding frames", chunkStart(100), Buffer.of(0xfe, 0, 0, 0), MAX_CHUNK_WIRE_BYTES],
    ["identifier frames", chunkStart(100), IDENTIFIER, MAX_CHUNK_WIRE_BYTES],
    [
      "a frame that would unpack to 4 GiB",
      chunkStart(100),
      Buffer.of(0, 9, 0, 0, 0, 0, 0, 0, 255, 255, 255, 255, 15),
      MIB,
    ],
  ])("%s", async (_, start, unit, mostBytes) => {
    const piece = Buffer.alloc(unit.length * 500, unit);
    let sentBytes = 0;
    function* endless() {
      yield start;
      for (; ; sentBytes += piece.length) yield piece;
    }
    const { failure } = await (await open({ genesis })).importResponse(endless());
    expect(failure).toMatchObject({ code: "DECODE_ERROR", byteOffset: 0 });
    expect(sentBytes).toBeLessThanOrEqual(mostBytes);
  });
});

it("refuses a gossip message by its declared length", () => {
  expect(() => decodeGossip(encodeVarint(2 ** 32 - 1))).toThrow(/the limit is 10485760/);
});

const HUGE_BYTES = 1280 * MIB;
const MEMORY_CAP = `--data=${1024 * MIB}`;

/** Sparse, so it takes no room. The last zeros end a tarball. */
function hugeFile(sizeBytes = HUGE_BYTES, start: Uint8Array = Buffer.alloc(0)): string {
  const path = join(scratchFolder(), "huge");
  writeFileSync(path, start);
  truncateSync(path, start.length + sizeBytes + 1024);
  return path;
}

describe(
  "an oversized file is refused within 1 GiB of memory",
  needsTool("prlimit", MEMORY_CAP, "true"),
  () => {
    const init = (...args: string[]) => [
      "init",
      "--datadir",
      scratchFolder(),
      "--genesis",
      ...args,
    ];
    sampled([
      ["genesis", () => init(hugeFile())],
      ["checkpoint state", () => init(writeGenesis(genesis), "--checkpoint-state", hugeFile())],
    ])("%s", (_, args) => {
      const { status, stdout } = spawnSync("prlimit", [
        MEMORY_CAP,
        process.execPath,
        cliPath,
        ...args(),
        "--json",
      ]);
      expect(String(stdout)).toContain("LIMIT_EXCEEDED");
      expect(status).toBe(1);
    });

    it("tarball entry", () => {
      // An entry is passed over by reading through it, which takes a while.
      const size = scaled(MAX_ENTRY_BYTES + 512, HUGE_BYTES);
      const header = new Header({ path: "huge.json", type: "File", size });
      header.encode();
      const reader = pathToFileURL(
        join(projectRoot, "build/src/main/testing/conformance/tarball.js"),
      );
      const script = `const { readTarball } = await import(${JSON.stringify(reader)});
    for await (const entry of readTarball(process.argv[1], () => true)) console.log(JSON.stringify(entry));`;
      const node = [
        process.execPath,
        "--input-type=module",
        "-e",
        script,
        hugeFile(size, header.block),
      ];
      const { stdout } = spawnSync("prlimit", [MEMORY_CAP, ...node]);
      expect(JSON.parse(String(stdout))).toEqual({ path: "huge.json", sizeBytes: size });
    });
  },
);
