add_executable(hand-over hand_over.cc)
target_include_directories(hand-over PRIVATE ..)
target_link_libraries(hand-over PRIVATE sdp)
