import { dirname } from "node:path";
import { expect } from "vitest";
import { decodePointer, type Pointer } from "../../src/main/engine/backend/value-log/encoding.js";
import { signingKey } from "../../src/main/engine/store/key-codecs.js";
import { uint64Bytes } from "../../src/shared/bytes.js";
import { needsTool } from "../support/needs.js";
import { check } from "./support/cases.js";
import { ChildNode, type Report } from "./support/child-node.js";
import { type Call, isSyncedBetween, trace } from "./support/trace.js";

const needs = needsTool("strace", "-f", "true");

/** Whether a write to the log holds the row that a report stands on, or a later one of its key. */
function holdsRow(data: Buffer, { event, value }: Report): boolean {
  if (event === "granted") {
    const key = signingKey.encode({ validator: 0, role: "proposal" });
    return data.includes(Buffer.concat([key, Buffer.of(8), uint64Bytes(value)]));
  }
  const at = data.indexOf("latest_finalized");
  const slotAt = at + "latest_finalized".length + 1 + 32;
  return at >= 0 && slotAt + 4 <= data.length && data.readUInt32LE(slotAt) >= value;
}

function expectSyncedFirst(calls: readonly Call[], report: Report, reported: Call): boolean {
  const written = calls.find(({ path, data }) => path.endsWith(".log") && holdsRow(data, report));
  // A row that straddles two blocks of the log cannot be found by its bytes.
  if (!written || (report.event === "finalized" && written.start > reported.start)) return false;
  expect(isSyncedBetween(calls, written.path, written, reported), JSON.stringify(report)).toBe(
    true,
  );
  return true;
}

check(
  "the log is synced after the write and before finality or a reservation is announced",
  { quick: 1, soak: 4, unit: "traced acknowledgements", needs },
  async (random, index) => {
    const node = new ChildNode({ slots: 60, proofBytes: 100, seed: random.integer(0, 2 ** 31) });
    const tuning = { slabBlocks: 1 + index, slabCount: 1 };
    const { calls, reports } = await trace(node, { tuning });
    let total = 0;
    for (const event of ["finalized", "granted"]) {
      const announced = reports.filter((report) => report.event === event);
      const traced = announced.filter((report) => {
        const line = Buffer.from(`${JSON.stringify(report)}\n`);
        return expectSyncedFirst(calls, report, calls.find(({ data }) => data.equals(line))!);
      });
      expect(traced.length, event).toBeGreaterThan(announced.length / 2);
      total += traced.length;
    }
    return total;
  },
);

const PROOF_BYTES = 6000;
/** In the log, a pointer follows its length, 17, and begins with its mark. */
const POINTER_START = Buffer.of(17, 0xff);

function* pointersIn(data: Buffer): Generator<Pointer> {
  for (let at = data.indexOf(POINTER_START); at >= 0; at = data.indexOf(POINTER_START, at + 1)) {
    const pointer = decodePointer(data.subarray(at + 1, at + 18));
    if (pointer?.length === 4 + PROOF_BYTES) yield pointer;
  }
}

function expectDurableFirst(calls: readonly Call[], pointer: Pointer, logged: Call): void {
  const name = `/${String(pointer.segment).padStart(8, "0")}.segment`;
  const own = calls.filter(({ path }) => path.endsWith(name));
  const written = own.find(
    ({ name, offset, result }) =>
      name.startsWith("pwrite") &&
      offset <= pointer.at &&
      pointer.at + pointer.length <= offset + result,
  )!;
  const folder = dirname(written.path);
  const first = calls.find(({ path }) => dirname(path) === folder)!;
  expect({
    bytes: isSyncedBetween(calls, written.path, written, logged),
    name: isSyncedBetween(calls, folder, own[0]!, logged),
    folder: isSyncedBetween(calls, dirname(folder), first, logged),
  }).toEqual({ bytes: true, name: true, folder: true });
}

check(
  "a proof and the name of its segment are synced before its pointer is written to the log",
  { quick: 2, soak: 4, unit: "traced pointers", needs, tags: "long" },
  async (random, index) => {
    const slots = 40;
    const node = new ChildNode({
      slots,
      proofBytes: PROOF_BYTES,
      seed: random.integer(0, 2 ** 31),
    });
    const tuning = { slabBlocks: 1 + index, segmentBytes: 65_536, directIo: index % 2 === 0 };
    const { calls } = await trace(node, { tuning });
    const segments = new Set<number>();
    let count = 0;
    for (const logged of calls.filter(({ path }) => path.endsWith(".log"))) {
      for (const pointer of pointersIn(logged.data)) {
        expectDurableFirst(calls, pointer, logged);
        segments.add(pointer.segment);
        count++;
      }
    }
    expect(count).toBeGreaterThan(0.9 * slots);
    expect(segments.size).toBeGreaterThan(2);
    return count;
  },
);
