// What Python worked out. baton/study/report/page/ has a module for each part.
import { embedded } from "dom.js";

export const data = embedded("data");

const answers = [];

/** A run's questions and answers. They are most of the file, so they are read on first use. */
export const answersOf = (run) => (answers[run.number] ??= embedded(`answers-${run.number}`));
