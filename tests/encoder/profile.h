/* profile.h: simulated cores that lose and reorder packets as those of a hybrid CPU are reported
 * to.
 *
 * The overflow rates are from a published evaluation of one Core Ultra 7 265, and are orders of
 * magnitude. How long an overflow lasts is not reported. */
#pragma once

#include "tests/encoder/sim.h"

enum tw_sim_core { TW_SIM_IDEAL_CORE, TW_SIM_P_CORE, TW_SIM_E_CORE };

// Call once `options` has its timing settings, on which the overflow rate depends.
void tw_sim_use_profile(struct tw_sim_options *options, enum tw_sim_core core);
