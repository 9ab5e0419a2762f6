import { readSync, writeFileSync } from "node:fs";
import {
  ANSWER,
  ANSWER_HEADER_BYTES,
  type Notification,
  PIPE_DESCRIPTOR,
  type ReadRequest,
} from "../../../shared/modules/messages.js";
import type { HostError } from "../../../shared/modules/store/host-error.js";

/** Most answers arrive in one read of this size. */
const inbox = Buffer.allocUnsafeSlow(2 ** 16);

export function sendMessage(message: Notification | ReadRequest): void {
  writeFileSync(PIPE_DESCRIPTOR, `${JSON.stringify(message)}\n`);
}

/** Reads into `target` until it holds at least `needed` bytes, and returns how many it holds. */
function fill(target: Buffer, held: number, needed: number): number {
  let at = held;
  while (at < needed) {
    const read = readSync(PIPE_DESCRIPTOR, target, at, target.length - at, null);
    // The node has gone.
    if (read === 0) process.exit(1);
    at += read;
  }
  return at;
}

/** Blocks until the store's thread answers. */
export function requestSync(
  request: ReadRequest,
  fail: (message: string) => HostError,
): Buffer | undefined {
  sendMessage(request);
  const held = fill(inbox, 0, ANSWER_HEADER_BYTES);
  const kind = inbox.readUInt8(4);
  if (kind === ANSWER.absent) return undefined;
  // Not from Node's pool, of which a small cached value would keep a whole slab alive.
  const answer = Buffer.allocUnsafeSlow(inbox.readUInt32LE(0));
  fill(answer, inbox.copy(answer, 0, ANSWER_HEADER_BYTES, held), answer.length);
  if (kind === ANSWER.error) throw fail(answer.toString());
  return answer;
}
