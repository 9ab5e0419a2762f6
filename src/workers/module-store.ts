// Owns one module's LMDB file. It runs no module code, so it is never terminated mid-operation.
import { type MessagePort, workerData } from "node:worker_threads";
import { expose } from "comlink";
import { StoreWriter } from "../shared/module-store/store-writer.js";
import { endpointOf } from "../shared/modules/endpoint.js";
import { outcomeOf, type ReadRequest, type StoreThreadApi } from "../shared/modules/messages.js";

let writer: StoreWriter;

const api: StoreThreadApi = {
  open: (path) =>
    outcomeOf(async () => {
      writer = await StoreWriter.open(path);
      return writer.file.summary();
    }),
  serveReads({ port, answered }) {
    port.on("message", async ({ method, text }: ReadRequest) => {
      port.postMessage(await outcomeOf(() => writer.file[method](text)));
      Atomics.store(answered, 0, 1);
      Atomics.notify(answered, 0);
    });
  },
  commit: (changes, progress) =>
    outcomeOf(() =>
      writer.inTurn((file) => {
        file.commit(changes, progress);
        return file.summary();
      }),
    ),
  backup: (destination) => outcomeOf(() => writer.backup(destination)),
  compact: () => outcomeOf(() => writer.compact()),
  close: () => writer.close(),
};

expose(api, endpointOf((workerData as { port: MessagePort }).port));
