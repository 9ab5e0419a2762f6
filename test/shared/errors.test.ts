import { expose, wrap } from "comlink";
import { expect, onTestFinished, test } from "vitest";
import { VerityError } from "../../src/index.js";
import { endpointOf } from "../../src/shared/threads/rpc.js";

function thrownAcrossPort(error: unknown) {
  const { port1, port2 } = new MessageChannel();
  onTestFinished(() => port1.close());
  expose(() => Promise.reject(error), endpointOf(port1));
  return wrap(endpointOf(port2))().catch((received) => received);
}

test("an error keeps its class, code and details across a port", async () => {
  const details = { table: "block_proofs", key: "0x01", slot: 7 } as const;
  const received = await thrownAcrossPort(new VerityError("DATABASE_CORRUPT", "lost", details));
  expect(received).toBeInstanceOf(VerityError);
  expect(received).toMatchObject({ code: "DATABASE_CORRUPT", message: "lost", ...details });
});

test("a program's own errors cross as Comlink sends them", async () => {
  const received = await thrownAcrossPort(new RangeError("theirs"));
  expect(received).not.toBeInstanceOf(VerityError);
  expect(received).toMatchObject({ name: "RangeError", message: "theirs" });
  expect(await thrownAcrossPort("text")).toBe("text");
});
