// Owns one module's LMDB file, and the process that runs its code. It runs none of that code
// itself, so it is never terminated mid-operation.
import { type MessagePort, workerData } from "node:worker_threads";
import { expose, proxy } from "comlink";
import { StoreWriter } from "../shared/module-store/store-writer.js";
import { type ModuleServices, outcomeOf, type StoreThreadApi } from "../shared/modules/messages.js";
import { endpointOf } from "../shared/threads/rpc.js";
import { startInstance } from "./module-store/module-instance.js";

let writer: StoreWriter;
let services: ModuleServices;

const api: StoreThreadApi = {
  open: (path, given) =>
    outcomeOf(async () => {
      services = given;
      writer = await StoreWriter.open(path);
      return writer.file.summary();
    }),
  spawn: (manifest) => proxy(startInstance(manifest, writer, services)),
  cursorBefore: (blocks) => outcomeOf(() => writer.file.cursorBefore(blocks)),
  noteError: (error) =>
    outcomeOf(() =>
      writer.enqueue((file) => {
        file.commit(new Map(), { cursor: file.summary().cursor, error }, []);
        return file.summary();
      }),
    ),
  snapshot: async () => proxy(await writer.snapshot()),
  backup: (destination) => outcomeOf(() => writer.backup(destination)),
  compact: () => outcomeOf(() => writer.compact()),
  close: () => writer.close(),
};

expose(api, endpointOf((workerData as { port: MessagePort }).port));
