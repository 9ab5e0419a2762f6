import type { Duplex } from "node:stream";
import { ignore } from "../../../shared/async/promises.js";
import { messageOf } from "../../../shared/errors.js";
import {
  ANSWER,
  ANSWER_HEADER_BYTES,
  type Notification,
  type ReadRequest,
} from "../../../shared/modules/messages.js";

type Answer = Uint8Array | undefined;
export type ReadHandler = (request: ReadRequest) => Answer | Promise<Answer>;

const isNotification = (message: Notification | ReadRequest): message is Notification =>
  ["calling", "returning", "dying"].includes(message.type);

function frame(kind: number, bytes: Uint8Array = Buffer.alloc(0)): Buffer {
  const header = Buffer.allocUnsafe(ANSWER_HEADER_BYTES);
  header.writeUInt32LE(bytes.length, 0);
  header.writeUInt8(kind, 4);
  return Buffer.concat([header, bytes]);
}

/** The store thread's end of the pipe to a module's process. */
export function servePipe(
  pipe: Duplex,
  onNotification: (notification: Notification) => void,
  answer: ReadHandler,
): void {
  async function handle(text: string): Promise<void> {
    try {
      const message: Notification | ReadRequest = JSON.parse(text);
      if (isNotification(message)) return onNotification(message);
      const bytes = await answer(message);
      pipe.write(frame(bytes ? ANSWER.value : ANSWER.absent, bytes));
    } catch (error) {
      pipe.write(frame(ANSWER.error, Buffer.from(messageOf(error))));
    }
  }

  let unfinished = "";
  // Not `readline`, which on some versions of Node also splits at a U+2028 in a key.
  pipe.setEncoding("utf8").on("data", (text: string) => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop() ?? "";
    for (const whole of lines) void handle(whole);
  });
  // The pipe fails when the process dies, and that is reported by its exit.
  pipe.on("error", ignore);
}
