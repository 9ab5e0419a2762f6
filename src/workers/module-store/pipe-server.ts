import type { Duplex } from "node:stream";
import { ignore } from "../../shared/async.js";
import { messageOf } from "../../shared/errors.js";
import {
  ANSWER,
  ANSWER_HEADER_BYTES,
  type Notice,
  type Question,
} from "../../shared/modules/pipe-protocol.js";

type Answer = Uint8Array | undefined;
export type Answerer = (question: Question) => Answer | Promise<Answer>;

const isNotice = (message: Notice | Question): message is Notice =>
  ["calling", "returning", "dying"].includes(message.type);

function frame(kind: number, bytes: Uint8Array = Buffer.alloc(0)): Buffer {
  const header = Buffer.allocUnsafe(ANSWER_HEADER_BYTES);
  header.writeUInt32LE(bytes.length, 0);
  header.writeUInt8(kind, 4);
  return Buffer.concat([header, bytes]);
}

/** The store thread's end of the line to a module's process. */
export function servePipe(line: Duplex, hear: (notice: Notice) => void, answer: Answerer): void {
  async function handle(text: string): Promise<void> {
    try {
      const message: Notice | Question = JSON.parse(text);
      if (isNotice(message)) return hear(message);
      const bytes = await answer(message);
      line.write(frame(bytes ? ANSWER.value : ANSWER.absent, bytes));
    } catch (error) {
      line.write(frame(ANSWER.error, Buffer.from(messageOf(error))));
    }
  }

  let unfinished = "";
  // Not `readline`, which on some versions of Node also splits at a U+2028 in a key.
  line.setEncoding("utf8").on("data", (text: string) => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop() ?? "";
    for (const whole of lines) void handle(whole);
  });
  // A process that dies breaks its line, and its death says why.
  line.on("error", ignore);
}
