// Attacks as JSON, metrics and text.
#pragma once

#include "weir/modules/detect/attack_record.h"
#include "weir/telemetry/report.h"

namespace weir::detect {

// The date at which the detector's clock read zero.
using ClockZero = std::chrono::sys_time<Time>;

// Its members, and while it goes on, its metrics.
void add_attack(Report& out, const AttackRecord& attack, ClockZero zero);

std::string event_json(const AttackEvent& event, ClockZero zero);  // with a newline
std::string event_line(const AttackEvent& event);                  // for the log
std::string alarm_line(const AttackRecord& attack);                // for `top`

// Whole lines.
std::string attack_text(const AttackRecord& attack, ClockZero zero);

}  // namespace weir::detect
