// The pipe over which a module's process asks its store's thread and blocks for the answer.
// A request is one line of JSON. An answer is a length in 4 bytes, its kind in 1, and its bytes.
import type { Root } from "../bytes.js";

/** After the three standard streams and Node's own channel. */
export const PIPE_DESCRIPTOR = 4;

export const ANSWER_HEADER_BYTES = 5;
export const ANSWER = { value: 0, absent: 1, error: 2 } as const;

export type ReadRequest =
  | { readonly type: "get"; readonly key: string }
  | {
      readonly type: "keys";
      readonly prefix: string;
      readonly after: string;
      readonly limit: number;
    }
  | { readonly type: "state"; readonly block: Root }
  | { readonly type: "validators" };

/** A call that used its store after its writes were handed over. */
export interface LostCall {
  readonly type: string;
  readonly slot: number;
}

/** These get no answer. They outlive a process that dies in its next instruction. */
export type Notification =
  | { readonly type: "calling"; readonly call: number }
  | { readonly type: "returning" }
  | { readonly type: "dying"; readonly cause: string; readonly lostCall?: LostCall };

/** V8's words, which the watchdog uses too. */
export const OUT_OF_MEMORY = "JavaScript heap out of memory";
