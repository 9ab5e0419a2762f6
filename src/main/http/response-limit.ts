import type { HttpBindings } from "@hono/node-server";
import type { MiddlewareHandler } from "hono";
import { InFlight } from "../../shared/async/in-flight.js";
import { deferred } from "../../shared/async/promises.js";

/** Behind `limitInFlight`, `ended` resolves once the response is sent or its client is gone. */
export type NodeEnv = { Bindings: HttpBindings; Variables: { ended: Promise<void> } };

/** A client that reads slowly, or not at all, keeps its place no longer than this. */
const RESPONSE_DEADLINE_MS = 300_000;
const SILENCE_MS = 30_000;

/** Counts a response until it is both made and sent, since its body is held until then. */
export function limitInFlight(
  what: string,
  limit: number,
  duration: "finite" | "endless" = "finite",
): MiddlewareHandler<NodeEnv> {
  const responses = new InFlight(what, limit);
  return async (c, next) => {
    const { incoming, outgoing } = c.env;
    const release = responses.acquire();
    const { socket } = incoming;
    const ended = deferred();
    const drop = (): void => void socket.destroy();
    const deadline =
      duration === "finite" ? setTimeout(drop, RESPONSE_DEADLINE_MS).unref() : undefined;
    outgoing.setTimeout(SILENCE_MS, drop).once("close", ended.resolve);
    // A pipelined response that has not started gets no `close` event, so the socket's is used too.
    socket.once("close", ended.resolve);
    if (socket.destroyed) ended.resolve();
    c.set("ended", ended.promise);
    try {
      await next();
    } finally {
      void ended.promise.then(() => {
        socket.off("close", ended.resolve);
        clearTimeout(deadline);
        release();
      });
    }
  };
}
