import { move, transferableSymbol, valueSymbol, workerData } from "piscina";
import { movedMemory, type TaskRequest, type WorkerSetup } from "../shared/tasks/messages.js";
import { createTaskRunner } from "../shared/tasks/runner.js";

const run = createTaskRunner(workerData as WorkerSetup);

export default async function onTask(request: TaskRequest): Promise<unknown> {
  const reply = await run(request);
  return move({ [valueSymbol]: reply, [transferableSymbol]: movedMemory(reply) });
}
