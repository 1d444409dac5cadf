#include "nodes/pipe/delivery.h"

#include <utility>

namespace flowtrain {

void Delivery::add(std::string_view lines) {
  lines_read();
  text_.erase(0, counted_);
  written_ -= std::exchange(counted_, 0);
  text_ += lines;
}

bool Delivery::write(double seconds) {
  if (written_ < text_.size()) written_ += child_.write(std::string_view(text_).substr(written_), seconds);
  return written();
}

void Delivery::cut_short() {
  written_ -= std::min(child_.take_back(), written_ - counted_);
  text_.resize(written_ == 0 ? 0 : text_.find('\n', written_ - 1) + 1);
}

uint64_t Delivery::lines_read() {
  const std::string_view read(text_.data(), written_ - std::min(child_.unread(), written_));
  for (size_t end = 0; (end = read.find('\n', counted_)) != std::string_view::npos; counted_ = end + 1) ++lines_read_;
  return lines_read_;
}

}  // namespace flowtrain
