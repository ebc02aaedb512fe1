cmake_minimum_required(VERSION 3.21)
project(agentcore LANGUAGES CXX)
