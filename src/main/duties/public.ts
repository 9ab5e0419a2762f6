export type { TrialResult } from "./duties.js";
