// Changing a serialized message's bytes mostly breaks its framing, and then only protobuf's own
// parser is tested.

#include <cstdint>
#include <random>

#include "tests/fuzz/target.h"

namespace mvx {

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using Dice = std::minstd_rand;

void Collect(Message& message, std::vector<Message*>& all) {
  all.push_back(&message);
  const Reflection& mirror = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  mirror.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      Collect(*mirror.MutableMessage(&message, field), all);
      continue;
    }
    for (int i = 0; i < mirror.FieldSize(message, field); ++i) {
      Collect(*mirror.MutableRepeatedMessage(&message, field, i), all);
    }
  }
}

std::string Changed(std::string bytes, const FieldDescriptor* field) {
  const size_t size = bytes.size();
  bytes.resize(size + 32);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  // Protobuf refuses a string that is not UTF-8.
  if (field->type() == FieldDescriptor::TYPE_STRING) {
    for (char& byte : bytes) byte &= 0x7f;
  }
  return bytes;
}

uint64_t Changed(uint64_t value, Dice& dice) {
  const uint64_t bit = uint64_t{1} << dice() % 64;
  const uint64_t choices[] = {value + 1, value - 1, value ^ bit, bit, bit - 1, -bit, dice() % 8};
  return choices[dice() % std::size(choices)];
}

void ChangeList(Message& message, const FieldDescriptor* field, Dice& dice) {
  const Reflection& mirror = *message.GetReflection();
  const int size = mirror.FieldSize(message, field);
  const auto any = [&](int count) { return static_cast<int>(dice() % count); };
  if (size > 0 && dice() % 3 == 0) {
    // Keeps the order of the rest.
    for (int i = any(size); i + 1 < size; ++i) mirror.SwapElements(&message, field, i, i + 1);
    return mirror.RemoveLast(&message, field);
  }
  if (field->message_type() != nullptr) {
    Message* added = mirror.AddMessage(&message, field);
    if (size > 0 && dice() % 2 == 0)
      added->CopyFrom(mirror.GetRepeatedMessage(message, field, any(size)));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    mirror.AddString(&message, field, Changed("", field));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_UINT64) {
    mirror.AddUInt64(&message, field, Changed(0, dice));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_UINT32) {
    mirror.AddUInt32(&message, field, Changed(0, dice));
  } else {
    return;
  }
  for (int i = size, to = any(size + 1); i > to; --i)
    mirror.SwapElements(&message, field, i, i - 1);
}

void ChangeValue(Message& message, const FieldDescriptor* field, Dice& dice) {
  const Reflection& mirror = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return mirror.SetInt32(&message, field, Changed(mirror.GetInt32(message, field), dice));
    case FieldDescriptor::CPPTYPE_UINT32:
      return mirror.SetUInt32(&message, field, Changed(mirror.GetUInt32(message, field), dice));
    case FieldDescriptor::CPPTYPE_INT64:
      return mirror.SetInt64(&message, field, Changed(mirror.GetInt64(message, field), dice));
    case FieldDescriptor::CPPTYPE_UINT64:
      return mirror.SetUInt64(&message, field, Changed(mirror.GetUInt64(message, field), dice));
    case FieldDescriptor::CPPTYPE_BOOL:
      return mirror.SetBool(&message, field, !mirror.GetBool(message, field));
    case FieldDescriptor::CPPTYPE_STRING:
      return mirror.SetString(&message, field, Changed(mirror.GetString(message, field), field));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      if (mirror.HasField(message, field)) return mirror.ClearField(&message, field);
      mirror.MutableMessage(&message, field);
      return;
    default:
      return;
  }
}

}  // namespace

void MutateMessage(Message& message, unsigned seed) {
  Dice dice(seed);
  std::vector<Message*> all;
  Collect(message, all);
  Message& part = *all[dice() % all.size()];
  const int count = part.GetDescriptor()->field_count();
  if (count == 0) return;
  const FieldDescriptor* field = part.GetDescriptor()->field(static_cast<int>(dice() % count));
  (field->is_repeated() ? ChangeList : ChangeValue)(part, field, dice);
}

}  // namespace mvx
