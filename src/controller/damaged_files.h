/* Before objects count as taken out of Git: looks whether their files were damaged instead. See sync/damage.h. */
#pragma once

#include "compare/compare.h"
#include "controller/manifests.h"

/* ERR_INVALID names the file and the cause. ERR_UNAVAILABLE if the files cannot be had now. Waits. */
MUST_USE Error *damaged_files_check(Pass *pass, const Comparison *comparison, const Obtained *obtained);
