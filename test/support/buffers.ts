import { vi } from "vitest";
import type { Database } from "../../src/index.js";
import { engineOf } from "./engine.js";

/** Watches a database's shared buffers. Each is overwritten once it is free, so a late use shows. */
export function watchBuffers(db: Database) {
  const { buffers } = engineOf(db);
  const take = buffers.take.bind(buffers);
  const memory = new Set<ArrayBufferLike>();
  const counts = { inUse: 0, taken: 0 };
  vi.spyOn(buffers, "take").mockImplementation((minBytes, onFree) => {
    const buffer = take(minBytes, onFree);
    const [retain, release] = [buffer.retain.bind(buffer), buffer.release.bind(buffer)];
    let users = 1;
    memory.add(buffer.bytes.buffer);
    counts.inUse++;
    counts.taken++;
    buffer.retain = () => {
      users++;
      retain();
    };
    buffer.release = () => {
      release();
      if (--users > 0) return;
      counts.inUse--;
      buffer.bytes.fill(0xaa);
    };
    return buffer;
  });
  return {
    inUse: () => counts.inUse,
    taken: () => counts.taken,
    allocated: () => memory.size,
    allocatedBytes: () => [...memory].reduce((sum, { byteLength }) => sum + byteLength, 0),
  };
}
