// A user's program, compiled against the installed package. It must end by itself after close().
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { type Database, openDatabase } from "verity-db";
import { createHttpHandler } from "verity-db/http";
import { openModuleStore } from "verity-db/module-store";
import { State } from "verity-db/ssz";
import { generateChain } from "verity-db/testing";

const chain = generateChain({ slots: 40, validators: 8 });
const db: Database = await openDatabase({
  datadir: "library-data",
  genesis: chain.genesis,
  verifier: "none",
  workers: 2,
});
assert.equal((await db.importResponse(chain.response())).imported, 40);
assert.equal((await db.verify()).blocks, 41);

const server = createServer(createHttpHandler(db)).listen(0, "127.0.0.1");
await once(server, "listening");
const { port } = server.address() as AddressInfo;
const response = await fetch(`http://127.0.0.1:${port}/lean/v0/states/17`);
assert.equal(State.deserialize(new Uint8Array(await response.arrayBuffer())).slot, 17n);
server.close();

const store = await openModuleStore({ directory: "stores", name: "notes", maxStateBytes: 1e6 });
await store.close();
await db.close();
