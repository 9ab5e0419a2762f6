import { inspect, isDeepStrictEqual } from "node:util";
import { isRejection } from "../../../shared/errors.js";

/** A check that returns has passed, unless it names the rule by which it skips. Failing is throwing. */
export type Verdict = "passed" | { readonly skipped: string };

export type VectorCheck = (vector: unknown) => Verdict | Promise<Verdict>;

const show = (value: unknown): string =>
  inspect(value, { breakLength: Number.POSITIVE_INFINITY, depth: 4, maxStringLength: 200 });

export function expectEqual(what: string, actual: unknown, expected: unknown): void {
  if (isDeepStrictEqual(actual, expected)) return;
  throw new Error(`${what} is ${show(actual)}, but the vector expects ${show(expected)}`);
}

export function expectBytes(what: string, actual: Uint8Array, expected: Uint8Array): void {
  expectEqual(what, Buffer.from(actual), Buffer.from(expected));
}

/** Runs `attempt`, which must be refused for exactly this reason or, without one, succeed. */
export async function expectRejection(
  reason: string | null | undefined,
  attempt: () => unknown,
): Promise<void> {
  try {
    await attempt();
  } catch (error) {
    if (!isRejection(error)) throw error;
    if (error.code === reason) return;
    const expected = reason ?? "success";
    throw new Error(`rejected as ${error.code} (${error.message}); the vector expects ${expected}`);
  }
  if (reason) throw new Error(`accepted, but the vector expects ${reason}`);
}
